package workload

import (
	"cmp"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/tidwall/gjson"
)

func isParquet(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 5)
	_, err = io.ReadFull(file, head)
	return err == nil && string(head[:4]) == "PAR1" && head[4] < ' ' // text may begin with those letters too
}

// scanParquet streams rows, and holds one page of each column. An error's line is its row's number.
func scanParquet(file *os.File, size int64, visit func(*row) error) error {
	number := 0
	for record, err := range parquetRows(file, size) {
		if err != nil {
			return fmt.Errorf("it cannot be read as Parquet past row %d: %w", number, err)
		}
		number++
		encoded, err := json.Marshal(plainJSON(record))
		if err == nil && len(encoded) > maxRecordBytes {
			err = errRecordTooLarge
		}
		if err == nil {
			err = visit(&row{format: "Parquet", fields: fieldsOf("", gjson.ParseBytes(encoded)), line: func() int { return number }})
		}
		if err != nil {
			return lineError{number, err}
		}
	}
	return nil
}

func parquetRows(file *os.File, size int64) iter.Seq2[any, error] {
	return func(yield func(any, error) bool) {
		var rows *parquet.GenericReader[any]
		next := func() (record any, err error) {
			defer func() { // the library panics on some damaged files
				if cause := recover(); cause != nil {
					err = fmt.Errorf("%v", cause)
				}
			}()
			if rows == nil {
				opened, err := parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
				if err != nil {
					return nil, errors.New(err.Error()) // even where it is io.EOF
				}
				rows = parquet.NewGenericReader[any](opened)
			}
			one := make([]any, 1)
			if n, err := rows.Read(one); n == 0 {
				return nil, cmp.Or(err, io.ErrNoProgress)
			} else if !errors.Is(err, io.EOF) { // the last row may come with it
				return one[0], err
			}
			return one[0], nil
		}
		for {
			if record, err := next(); errors.Is(err, io.EOF) || !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// plainJSON replaces what JSON cannot hold. Bytes that are not text, as of an image, become base64.
func plainJSON(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = plainJSON(member)
		}
	case []any:
		for i, item := range v {
			v[i] = plainJSON(item)
		}
	case []byte:
		return plainJSON(string(v))
	case string:
		if !utf8.ValidString(v) {
			return base64.StdEncoding.EncodeToString([]byte(v))
		}
	case float32:
		return plainJSON(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
	case deprecated.Int96: // Spark's time: nanoseconds of a Julian day
		const julian1970 = 2_440_588
		return time.Unix((int64(v[2])-julian1970)*86400, int64(v[1])<<32|int64(v[0])).UTC()
	case encoding.TextMarshaler: // a decimal or a time
	default: // a column of maps comes with its own types
		switch typed := reflect.ValueOf(value); typed.Kind() {
		case reflect.Pointer:
			if !typed.IsNil() {
				return plainJSON(typed.Elem().Interface())
			}
		case reflect.Map:
			plain := map[string]any{}
			for key, member := range typed.Seq2() {
				plain[fmt.Sprint(key)] = plainJSON(member.Interface())
			}
			return plain
		}
	}
	return value
}
