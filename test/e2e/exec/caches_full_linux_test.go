//go:build full

package exec_test

import "testing"

const publishWheel = `mkdir -p simple/dep dep-1.0.dist-info; echo 'print("built")' >dep.py; touch dep-1.0.dist-info/RECORD
	printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n' >dep-1.0.dist-info/METADATA
	printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >dep-1.0.dist-info/WHEEL
	python3 -m zipfile -c dep-1.0-py3-none-any.whl dep.py dep-1.0.dist-info
	echo '<a href="/dep-1.0-py3-none-any.whl">dep-1.0-py3-none-any.whl</a>' >simple/dep/index.html`

func TestSandboxInstallsOfflineWithPnpmAndUv(t *testing.T) {
	t.Parallel()
	t.Run("pnpm", toolchainCase{
		publish:  publishToNpm,
		download: `echo {} >package.json; pnpm add dep; rm -r node_modules`,
		build:    `pnpm install --offline && node -r dep -e '' && test -z "$(find node_modules -name index.js -type l)"`,
		cache:    ".local/share/pnpm",
	}.run)
	t.Run("uv", toolchainCase{
		publish:  publishWheel,
		download: `uv pip install --index-url $REGISTRY/simple --target ../on-host dep`,
		build:    `uv pip install --offline --index-url $REGISTRY/simple --target lib dep && test ! -L lib/dep.py && /usr/bin/python3 lib/dep.py`,
		cache:    ".cache/uv",
	}.run)
}
