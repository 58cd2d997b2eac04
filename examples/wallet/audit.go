//go:build unix

package main

import "slices"

// audit compares what the workers paid out with the wallets' balances.
type audit struct {
	outcomes map[outcome]int
	// overlaps counts holders that began while another was still working.
	overlaps int
	// lostUpdates counts approved withdrawals that no balance shows.
	lostUpdates int
	// overdrafts counts wallets that paid out more than their opening balance.
	overdrafts int
	// tokenRegressions counts tokens that were repeated, or below one granted earlier.
	tokenRegressions int
}

func (t *trial) computeAudit() (audit, error) {
	result := audit{outcomes: map[outcome]int{}}
	paidByWallet := map[string]int{}
	for i, r := range t.reports {
		result.outcomes[r.Outcome]++
		if r.Outcome == outcomeApproved {
			paidByWallet[r.Wallet] += withdrawalAmount
		}
		if r.Token == 0 {
			continue
		}
		others := slices.Concat(t.reports[:i], t.reports[i+1:])
		if slices.ContainsFunc(others, r.beganDuring) {
			result.overlaps++
		}
		if slices.ContainsFunc(others, r.regressesFrom) {
			result.tokenRegressions++
		}
	}
	for _, wallet := range t.wallets {
		var balance int
		err := t.db.QueryRow(`SELECT balance FROM wallets WHERE id = $1`, wallet).Scan(&balance)
		if err != nil {
			return result, err
		}
		debited := openingBalance - balance
		result.lostUpdates += (paidByWallet[wallet] - debited) / withdrawalAmount
		if paidByWallet[wallet] > openingBalance {
			result.overdrafts++
		}
	}
	return result, nil
}

func (r *report) beganDuring(other report) bool {
	return other.Wallet == r.Wallet && other.FirstUse.Before(r.FirstUse) && other.LastUse.After(r.FirstUse)
}

func (r *report) regressesFrom(other report) bool {
	return other.Token == r.Token || other.Token > r.Token && other.FirstUse.Before(r.RequestedAt)
}
