# Builds deploy/Containerfile into image.tar. No registry is needed: both of its base images are made from
# $IMAGES_DIR/container, and the Go toolchain and its caches are mounted from the host.
tar -C "$IMAGES_DIR/container" -cf base.tar .
podman import --quiet --change ENV=PATH=/usr/local/bin:/usr/sbin:/usr/bin base.tar docker.io/library/debian:stable-slim
mkdir golang
printf 'FROM debian:stable-slim\nENV PATH=/usr/local/go/bin:/usr/bin GOMODCACHE=/go/mod GOCACHE=/go/cache\n' >golang/Containerfile
podman build --quiet --pull-never --tag "docker.io/library/$(sed -n 's/^FROM \(golang:[^ ]*\).*/\1/p' "$DEPLOY_DIR/Containerfile")" golang
go -C "$DEPLOY_DIR" mod download
podman build --layers=false --pull-never --network host --tag docker.io/library/belay --file "$DEPLOY_DIR/Containerfile" \
	--volume "$(go env GOROOT):/usr/local/go:ro" --volume "$(go env GOMODCACHE):/go/mod" --volume "$(go env GOCACHE):/go/cache" "$DEPLOY_DIR/.."
podman save --quiet --output image.tar belay
