package bank

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
)

// Money is an exact amount, in cents. As text and in JSON it is like "1111.00".
type Money int64

// Rate is an interest rate, in millionths. As text and in JSON it is like "1.25%".
type Rate int64

// Units, to write 100*Dollar.
const (
	Cent    Money = 1
	Dollar  Money = 100
	Percent Rate  = 10_000

	// MaxMoney is the largest balance.
	MaxMoney Money = math.MaxInt64
)

// Interest returns the interest on a balance, rounded to the nearest cent, and a
// half to the even cent. It reports false on overflow, or if either is negative.
func (r Rate) Interest(balance Money) (Money, bool) {
	const hundredPercent = uint64(100 * Percent)
	high, low := bits.Mul64(uint64(balance), uint64(r))
	if balance < 0 || r < 0 || high >= hundredPercent {
		return 0, false
	}
	cents, remainder := bits.Div64(high, low, hundredPercent)
	var roundUp uint64
	if 2*remainder > hundredPercent || 2*remainder == hundredPercent && cents%2 == 1 {
		roundUp = 1
	}
	if cents > uint64(MaxMoney)-roundUp {
		return 0, false
	}
	return Money(cents + roundUp), true
}

func (m Money) String() string { return formatFixed(int64(m), 2) }

// Dollars formats the amount for display, as in $1,111.00.
func (m Money) Dollars() string {
	digits, negative := strings.CutPrefix(m.String(), "-")
	for i := len(digits) - len("000.00"); i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if negative {
		return "-$" + digits
	}
	return "$" + digits
}

func (r Rate) String() string {
	return strings.TrimSuffix(strings.TrimRight(formatFixed(int64(r), 4), "0"), ".") + "%"
}

func formatFixed(n int64, decimalPlaces int) string {
	digits := fmt.Sprintf("%+0*d", decimalPlaces+2, n)
	point := len(digits) - decimalPlaces
	return strings.TrimPrefix(digits[:point], "+") + "." + digits[point:]
}

var (
	amountPattern        = regexp.MustCompile(`^(-?)\$? ?([0-9,.]*[0-9]\.?)$`)
	commaGroupingPattern = regexp.MustCompile(`^[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?$`)
	dotGroupingPattern   = regexp.MustCompile(`^[1-9][0-9]{0,2}(\.[0-9]{3})+$`)
	ratePattern          = regexp.MustCompile(`^(-?)([0-9,.]*[0-9]\.?) ?(%?)$`)
)

// ParseMoney reads an amount such as 100, $99.5 or 1,000.50. It refuses one that
// people in different countries would read differently, and never rounds.
func ParseMoney(text string) (Money, error) {
	var cents int64
	var err error
	switch parts := amountPattern.FindStringSubmatch(trimInput(text)); {
	case parts == nil:
		err = errors.New("write it like 100 or 1,000.50")
	case dotGroupingPattern.MatchString(parts[2]):
		err = errors.New("the point could mark thousands or decimals: write it like 1000 or 1.00")
	case strings.Contains(parts[2], ",") && !commaGroupingPattern.MatchString(parts[2]):
		err = errors.New("a comma could mark thousands or decimals here: use a point before the cents, like 1,000.50")
	default:
		cents, err = parseFixed(parts[1], strings.ReplaceAll(parts[2], ",", ""), 2)
	}
	if err != nil {
		return 0, fmt.Errorf("%.40q is not an amount: %w", text, err)
	}
	return Money(cents), nil
}

// ParseRate reads a rate such as 1% or 0.25%.
func ParseRate(text string) (Rate, error) {
	var millionths int64
	var err error
	switch parts := ratePattern.FindStringSubmatch(trimInput(text)); {
	case parts == nil:
		err = errors.New("write it like 1% or 0.25%")
	case strings.Contains(parts[2], ","):
		err = errors.New("a comma could mark thousands or decimals: use a point, like 1.5%")
	case parts[3] == "":
		err = errors.New("it could be a percentage or a fraction: add a percent sign, like 1%")
	default:
		millionths, err = parseFixed(parts[1], parts[2], 4)
	}
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a rate: %w", text, err)
	}
	return Rate(millionths), nil
}

func trimInput(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")) }

// parseFixed reads digits and points as a count of units of 10^-places.
func parseFixed(sign, number string, decimalPlaces int) (int64, error) {
	integerPart, fraction, _ := strings.Cut(number, ".")
	if strings.Contains(fraction, ".") {
		return 0, errors.New("it has more than one point")
	}
	if len(fraction) > decimalPlaces {
		return 0, fmt.Errorf("it has more than %d decimal places", decimalPlaces)
	}
	n, err := strconv.ParseInt(sign+integerPart+fraction+strings.Repeat("0", decimalPlaces-len(fraction)), 10, 64)
	if err != nil {
		return 0, errors.New("it is too large")
	}
	return n, nil
}

// MarshalText implements [encoding.TextMarshaler].
func (m Money) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// MarshalText implements [encoding.TextMarshaler].
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is [ParseMoney].
func (m *Money) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMoney(string(text))
	return err
}

// UnmarshalText is [ParseRate].
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}
