package scenario

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Cents is an amount of money. It is never negative.
type Cents int64

// Rate is an interest rate in hundredths of a percent.
type Rate int64

// With these limits, MaxUpdates updates cannot overflow.
const (
	maxCents = 1_000_000_00
	maxRate  = 100_00
)

// String writes the amount as "$1,111" or "$1,111.50".
func (c Cents) String() string {
	text := formatHundredths(int64(c))
	dollars, _, _ := strings.Cut(text, ".")
	for i := len(dollars) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return "$" + text
}

func (r Rate) String() string { return formatHundredths(int64(r)) + "%" }

func formatHundredths(n int64) string {
	return strings.TrimSuffix(fmt.Sprintf("%d.%02d", n/100, n%100), ".00")
}

var twoDecimalsPattern = regexp.MustCompile(`^(\d{1,9})(?:\.(\d{1,2}))?$`)

func parseHundredths(text string) (int64, bool) {
	match := twoDecimalsPattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(match[1]+(match[2] + "00")[:2], 10, 64)
	return n, err == nil
}

// Apply returns the balance after the update. Interest rounds half to even.
func (u Update) Apply(balance Cents) Cents {
	exact := int64(balance) * int64(u.Interest)
	interest, remainder := exact/100_00, exact%100_00
	if remainder > 50_00 || remainder == 50_00 && interest%2 == 1 {
		interest++
	}
	return balance + Cents(interest) + u.Deposit
}

// Effect describes the change to the balance, or returns "" if there is none.
func (u Update) Effect() string {
	switch {
	case u.Deposit > 0:
		return fmt.Sprintf("deposit %v", u.Deposit)
	case u.Interest > 0:
		return fmt.Sprintf("add %v interest", u.Interest)
	}
	return ""
}
