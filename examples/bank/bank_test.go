package bank_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/tomcast"
)

func ExampleBank() {
	deposit, interest := bank.Deposit("alice", 100*bank.Dollar), bank.Interest("alice", bank.Percent)
	for _, order := range [][2]bank.Command{{deposit, interest}, {interest, deposit}} {
		var b bank.Bank
		b.Apply(bank.Open("alice", 1000*bank.Dollar))
		b.Apply(order[0])
		fmt.Println(b.Apply(order[1]).Balance.Dollars())
	}
	// Output:
	// $1,111.00
	// $1,110.00
}

func TestApply_RefusalChangesNothing(t *testing.T) {
	var b bank.Bank
	b.Apply(bank.Open("a", 100))
	b.Apply(bank.Open("full", bank.MaxMoney))
	before, _ := json.Marshal(b)
	for refusal, commands := range map[bank.Refusal][]bank.Command{
		bank.AccountExists:     {bank.Open("a", 0)},
		bank.NoAccount:         {bank.Deposit("b", 1), bank.Withdraw("b", 1), bank.Interest("b", 1), bank.Transfer("a", "b", 1), bank.Transfer("b", "a", 1)},
		bank.InsufficientFunds: {bank.Withdraw("a", 101), bank.Transfer("a", "full", 101)},
		bank.Overflow:          {bank.Deposit("full", 1), bank.Transfer("a", "full", 1), bank.Interest("full", 1), bank.Interest("full", 1<<62)},
		bank.Invalid: {
			{}, {Op: "steal", Account: "a"}, {Op: bank.OpDeposit, Account: "a", To: "full", Amount: 1}, {Op: bank.OpDeposit, Account: "a", Amount: 1, Rate: 1},
			bank.Deposit("a", 0), bank.Deposit("a", -1), bank.Withdraw("a", -1), bank.Transfer("a", "full", -1), bank.Transfer("a", "a", 1),
			bank.Interest("a", -1), bank.Open("b", -1), bank.Open("", 0), bank.Open("a ", 0), bank.Open("\x1b[2J", 0), bank.Open("\xff", 0),
			bank.Open(strings.Repeat("x", bank.MaxName+1), 0),
		},
	} {
		for _, command := range commands {
			result := b.Apply(command)
			if after, _ := json.Marshal(b); result.Refused != refusal || result.Reason == "" || string(after) != string(before) {
				t.Fatalf("%+v gave %+v, expected %s, and left %s", command, result, refusal, after)
			}
		}
	}
}

func TestApply_BoundsAccountsAndHistory(t *testing.T) {
	var b bank.Bank
	b.Apply(bank.Open("a", 1000))
	b.Apply(bank.Open("b", 0))
	var last bank.Result
	for i := range uint64(50) {
		b.BeforeApply(tomcast.Message{Index: i + 1})
		last = b.Apply(bank.Transfer("a", "b", 2))
	}
	if expected := (bank.Result{Index: 50, Amount: 2, Balance: 900, ToBalance: 100}); last != expected {
		t.Errorf("got %+v, expected %+v", last, expected)
	}
	for name, expected := range map[string]bank.Entry{
		"a": {Index: 50, Op: bank.OpTransfer, Other: "b", Change: -2, Balance: 900},
		"b": {Index: 50, Op: bank.OpTransfer, Other: "a", Change: 2, Balance: 100},
	} {
		account, _ := b.Account(name)
		b.Apply(bank.Deposit(name, 1)) // the copy must not see it
		if h := account.History; len(h) != bank.MaxHistory || h[len(h)-1] != expected {
			t.Errorf("%s has the history %+v", name, h)
		}
	}

	for i := b.Accounts.Len(); i < bank.MaxAccounts; i++ {
		b.Accounts.Set(fmt.Sprint(i), new(bank.Account))
	}
	if result := b.Apply(bank.Open("one more", 0)); result.Refused != bank.TooManyAccounts {
		t.Errorf("got %+v", result)
	}
}

func TestInterest_RoundsHalfToEvenWithoutOverflow(t *testing.T) {
	for balance, expected := range map[bank.Money]bank.Money{49: 0, 50: 0, 51: 1, 150: 2, 250: 2, 251: 3} {
		if actual, _ := bank.Percent.Interest(balance); actual != expected {
			t.Errorf("1%% of %v is %v, expected %v", balance, actual, expected)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		balance, rate := random.Int64()>>random.IntN(63), random.Int64()>>random.IntN(63)
		exact := new(big.Rat).Mul(big.NewRat(balance, 1), big.NewRat(rate, 1e6))
		actual, ok := bank.Rate(rate).Interest(bank.Money(balance))
		roundingError := new(big.Rat).Sub(exact, big.NewRat(int64(actual), 1))
		if fits := exact.Cmp(big.NewRat(int64(bank.MaxMoney), 1)) <= 0; ok != fits || ok && roundingError.Abs(roundingError).Cmp(big.NewRat(1, 2)) > 0 {
			t.Fatalf("%d at %d gave %d, %v; it is exactly %v", balance, rate, actual, ok, exact)
		}
	}
}

func TestParse_AmountsAndRates(t *testing.T) {
	for text, expected := range map[string]string{
		"100": "$100.00", "1,000.50": "$1,000.50", "$1,000": "$1,000.00", "1000.5": "$1,000.50", ".5": "$0.50", "7.": "$7.00", "0": "$0.00",
		"\uFEFF 12.34\r\n": "$12.34", "-$0.05": "-$0.05", "92233720368547758.07": "$92,233,720,368,547,758.07",
		"1.000": "thousands or decimals", "1,50": "thousands or decimals", "1.000,50": "thousands or decimals", "0,100": "thousands or decimals",
		"0.005": "2 decimal places", "1.2.3": "more than one point", "92233720368547758.08": "too large",
		"": "write it like", ".": "write it like", "1e3": "write it like", "1%": "write it like", "€5": "write it like", "1 000": "write it like",
	} {
		m, err := bank.ParseMoney(text)
		if err == nil && m.Dollars() != expected || err != nil && !strings.Contains(err.Error(), expected) || (err == nil) != strings.Contains(expected, "$") {
			t.Errorf("ParseMoney(%q) = %v, %v; expected %s", text, m, err, expected)
		}
	}
	for text, expected := range map[string]string{
		"1%": "1%", "0.25 %": "0.25%", "100%": "100%", ".0001%": "0.0001%", "0%": "0%",
		"1": "percentage or a fraction", "0.01": "percentage or a fraction", "1,5%": "thousands or decimals", "0.00001%": "4 decimal places", "%": "write it like",
	} {
		r, err := bank.ParseRate(text)
		if err == nil && r.String() != expected || err != nil && !strings.Contains(err.Error(), expected) || (err == nil) != strings.Contains(expected, "%") {
			t.Errorf("ParseRate(%q) = %v, %v; expected %s", text, r, err, expected)
		}
	}
}

func FuzzMoneyAndRateRoundTrip(f *testing.F) {
	for _, n := range []int64{0, 5, -5, 100_000, 10_000_000, 1<<63 - 1, -1 << 63} {
		f.Add(n)
	}
	f.Fuzz(func(t *testing.T, n int64) {
		m, r := bank.Money(n), bank.Rate(n)
		var parsed bank.Command
		text, _ := json.Marshal(bank.Command{Amount: m, Rate: r})
		if err := json.Unmarshal(text, &parsed); err != nil || parsed.Amount != m || parsed.Rate != r {
			t.Errorf("%s read back as %+v, %v", text, parsed, err)
		}
		if parsed, err := bank.ParseMoney(m.Dollars()); parsed != m {
			t.Errorf("%s read back as %v, %v", m.Dollars(), parsed, err)
		}
	})
}
