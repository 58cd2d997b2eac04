package main

// ServiceCommands run a node, and send requests to one.
type ServiceCommands struct {
	Node       nodeCommand       `cmd:"" help:"Run a node: a durable ordered log with an HTTP API."`
	Cluster    clusterCommand    `cmd:"" help:"Run a group on this machine, until interrupted."`
	Bank       bankCommands      `cmd:"" help:"Run a replicated bank, and use it."`
	Send       sendCommand       `cmd:"" help:"Send a message, or each line of standard input."`
	Tail       tailCommand       `cmd:"" help:"Print the delivered messages."`
	Status     statusCommand     `cmd:"" help:"Show the group's health, and what to do if it is waiting."`
	Member     memberCommands    `cmd:"" help:"List the nodes, or remove a voter."`
	Backup     backupCommand     `cmd:"" help:"Copy all that a running node stores to a file."`
	Inspect    inspectCommand    `cmd:"" help:"Verify and describe a data directory or a backup."`
	Restore    restoreCommand    `cmd:"" help:"Create a data directory from a backup."`
	Recover    recoverCommand    `cmd:"" help:"Start a new group from one survivor when a majority is permanently lost."`
	Keygen     keygenCommand     `cmd:"" help:"Generate the credentials for a group and its clients."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
	Completion completionCommand `cmd:"" help:"Print a shell's completion script."`

	ClusterNode   clusterNodeCommand   `cmd:"" hidden:"" help:"Run one node of a local cluster."`
	CompleteWords completeWordsCommand `cmd:"" hidden:"" help:"Print the completions of the last word."`
}
