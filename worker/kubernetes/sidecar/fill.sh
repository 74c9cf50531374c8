# Readies a pod's volumes: fill.sh NAME=FOLDER... copies each folder of this image to /copies/NAME.
# It is the sidecar's postStart hook, and the kubelet starts no sandbox until it has ended.
set -eu
READY=.sweepyard-ready

# /copies may be a folder on the node, which all of its pods share.
exec 9</copies
flock 9
for each; do
    copy=/copies/${each%%=*}
    if [ ! -e "$copy/$READY" ]; then
        for unused in $(find /copies -mindepth 2 -maxdepth 2 -name $READY -mtime +7); do
            rm "$unused"
            rm -r "${unused%/*}"
        done
        cp --archive --no-target-directory "${each#*=}" "$copy"
        [ -z "${ON_NODE:-}" ] || sync --file-system "$copy"
    fi
    : >"$copy/$READY"
done

# A new volume is as Docker makes one: empty, and root's.
for volume in /volumes/*; do
    [ -d "$volume" ] || continue
    [ ! -d "$volume/lost+found" ] || rmdir "$volume/lost+found" || true
    [ -n "$(ls -A "$volume")" ] || chmod 755 "$volume"
done
