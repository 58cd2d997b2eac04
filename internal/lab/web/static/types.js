// The JSON that the Go package internal/lab/api reads and writes. The page never loads this file.

/**
 * @typedef {object} Request
 * @property {string} [builtin]
 * @property {string} [token]
 * @property {number} [position]
 * @property {string} [yaml]
 * @property {string} [step]
 * @property {{name: string, by: string, deposit?: string, interest?: string}} [issue]
 * @property {string} [rule]
 * @property {string} [links]
 * @property {boolean} [search]
 *
 * @typedef {object} Run
 * @property {string} token
 * @property {string} yaml
 * @property {string} builtin
 * @property {number} position
 * @property {string} rule
 * @property {string} links
 * @property {string} nextName
 * @property {string} [notice]
 * @property {Trace} trace
 * @property {EventText[]} eventTexts
 * @property {string[]} stepTexts
 * @property {Frame[]} frames
 * @property {string} interactiveSVG
 * @property {string} downloadSVG
 *
 * @typedef {object} ProcessState
 * @property {number} id
 * @property {string} [name]
 * @property {boolean} [crashed]
 * @property {number} [upstream]
 * @property {boolean} canExclude
 * @property {number} clock
 * @property {string} [balance]
 * @property {string[]} delivered
 * @property {QueueEntry[]} queue
 * @property {string} [waiting]
 *
 * @typedef {{title: string, about?: string, schedule: string[], events: TraceEvent[], outcome: {verdict: string, summary: string}}} Trace
 * @typedef {{step: number, process: number, kind: string, acks?: {condition: string}[]}} TraceEvent
 * @typedef {{clockLabel: string, text: string, details: string[]}} EventText
 * @typedef {{members: number[], processes: ProcessState[], choices: Choice[], diverged?: string, refusal?: string}} Frame
 * @typedef {{name: string, timestamp: string, acks: AckStatus[], own?: string}} QueueEntry
 * @typedef {"acked" | "held" | "early" | "missing"} AckStatus
 * @typedef {{step: string, text: string, blocked?: string}} Choice
 * @typedef {{name: string, title: string, clauses: {label: string, text: string}[]}} Rule
 * @typedef {{scenarios: {name: string, title: string}[], rules: Rule[]}} Menu
 * @typedef {{states: number, maxStates: number}} Progress
 */

export {};
