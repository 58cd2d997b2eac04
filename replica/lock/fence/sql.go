package fence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/tomcast/tomcast/replica/lock"
)

// Column is a fenced column of an SQL table. It needs UPDATE ... RETURNING and
// parameters such as $1, as in SQLite and PostgreSQL.
type Column[K, T any] struct {
	DB *sql.DB
	// Table has a unique Key column, the Value column, and a Stamp column of 64-bit
	// integers that starts at 0 or NULL. The names are quoted, so case matters.
	Table, Key, Value, Stamp string
}

// Row returns the value in one row, as a resource. If there is no such row, Read
// and Write return [sql.ErrNoRows].
func (c Column[K, T]) Row(key K) Resource[T] { return row[K, T]{c, key} }

type row[K, T any] struct {
	Column[K, T]
	key K
}

func (r row[K, T]) Read(ctx context.Context, token uint64) (T, error) {
	var value T
	query := r.formatQuery(`UPDATE %[1]s SET %[2]s = $1 WHERE %[1]s.%[3]s = $2 AND COALESCE(%[2]s, 0) <= $1 RETURNING %[1]s.%[4]s`)
	err := r.DB.QueryRowContext(ctx, query, token, r.key).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		err = r.diagnoseNoMatch(ctx, token)
	}
	return value, err
}

func (r row[K, T]) Write(ctx context.Context, token uint64, value T) error {
	query := r.formatQuery(`UPDATE %[1]s SET %[4]s = $1 WHERE %[1]s.%[3]s = $2 AND %[1]s.%[2]s = $3`)
	result, err := r.DB.ExecContext(ctx, query, value, r.key, token)
	if err != nil {
		return err
	}
	rowCount, err := result.RowsAffected()
	if err != nil || rowCount > 0 {
		return err
	}
	return r.diagnoseNoMatch(ctx, token)
}

// diagnoseNoMatch returns the error for a statement that matched no row: the row is
// missing, or has another stamp.
func (r row[K, T]) diagnoseNoMatch(ctx context.Context, token uint64) error {
	var stamp uint64
	query := r.formatQuery(`SELECT COALESCE(%[2]s, 0) FROM %[1]s WHERE %[1]s.%[3]s = $1`)
	err := r.DB.QueryRowContext(ctx, query, r.key).Scan(&stamp)
	if err != nil {
		return fmt.Errorf("table %s, row %v: %w", r.Table, r.key, err)
	}
	return fmt.Errorf("%w: the token is %d, and row %v of table %s has stamp %d", lock.ErrFenced, token, r.key, r.Table, stamp)
}

// formatQuery substitutes the table and the stamp, key and value columns, in that order.
// A format qualifies the columns that it only reads, since SQLite treats an unknown
// unqualified name in double quotes as a string.
func (r row[K, T]) formatQuery(format string) string {
	return fmt.Sprintf(format, quoteIdentifier(r.Table), quoteIdentifier(r.Stamp), quoteIdentifier(r.Key), quoteIdentifier(r.Value))
}

func quoteIdentifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
