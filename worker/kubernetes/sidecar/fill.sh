# Readies a pod's volumes: fill.sh NAME=FOLDER... copies each folder of this image to /copies/NAME.
# It is the sidecar's postStart hook, and the kubelet starts no sandbox until it has ended.
set -eu
READY=.sweepyard-ready

copy() { cp --archive --no-target-directory "$1" "$2"; }

# All of the node's pods share /copies, and each renews the mark of what it uses.
copy_to_node() (
    flock 9
    if [ ! -e "$2/$READY" ]; then
        for unused in $(find /copies -mindepth 2 -maxdepth 2 -name $READY -mtime +7); do
            rm "$unused"
            rm -r "${unused%/*}"
        done
        copy "$1" "$2"
        sync --file-system "$2"
    fi
    : >"$2/$READY"
) 9</copies

for each; do
    copy${ON_NODE:+_to_node} "${each#*=}" "/copies/${each%%=*}"
done

# A new volume is as Docker makes one: empty, and root's.
for volume in /volumes/*; do
    [ -d "$volume" ] || continue
    [ ! -d "$volume/lost+found" ] || rmdir "$volume/lost+found" || true
    [ -n "$(ls -A "$volume")" ] || chmod 755 "$volume"
done
