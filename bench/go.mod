module github.com/tomcast/tomcast/bench

go 1.27.0
