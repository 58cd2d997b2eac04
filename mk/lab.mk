PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

LAB_SITE := lab-site

.PHONY: dist lab-site test-browser

dist: ## build dist/tomcast-OS-ARCH for Linux, macOS and Windows, with checksums
	@rm -rf dist
	@set -e; for p in $(PLATFORMS); do \
		export CGO_ENABLED=0 GOOS=$${p%/*} GOARCH=$${p#*/}; \
		out=dist/tomcast-$$GOOS-$$GOARCH$$(go env GOEXE); \
		echo $$out; go build -trimpath -ldflags='-s -w' -o $$out ./cmd/tomcast; \
	done
	@cd dist && shasum -a 256 tomcast-* >SHA256SUMS

lab-site: ## build the lab as a static site, in lab-site/ or LAB_SITE=/some/dir
	mkdir -p "$(LAB_SITE)"
	cp internal/lab/web/static/* "$(LAB_SITE)"
	cp internal/lab/wasm/*.js "$(LAB_SITE)"
	cat "$$(go env GOROOT)/lib/wasm/wasm_exec.js" >"$(LAB_SITE)/wasm_exec.js"
	GOOS=js GOARCH=wasm go build -trimpath -ldflags='-s -w' -o "$(LAB_SITE)/lab.wasm" ./internal/lab/wasm
	gzip -9nf "$(LAB_SITE)/lab.wasm"

test-browser: ## test the lab and the live bank in Chromium; SCREENSHOTS=/some/dir keeps pictures
	cd internal/lab/browsertest && go test -count=1 ./...
