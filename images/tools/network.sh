# The commands of a network's container. The worker keeps a shell open here, which is far cheaper than an exec.

. /install_init.sh

packets() {
    sent=
    for counter in /sys/class/net/*/statistics/tx_packets; do
        read -r count <"$counter"
        sent="$sent $count"
    done
}

unused() {
    packets
    [ "$sent" = "$sent_when_clean" ]
}

refusals() {
    unused || nft reset counter inet sandbox refused
}

# Docker shares these files, writable, with every container that joins the network.
SHARED="/etc/hosts /etc/hostname /etc/resolv.conf"

shared_files() {
    stat -c '%a %u %g %y' $SHARED
    md5sum $SHARED
    getfattr --absolute-names --dump $SHARED
}

# Podman writes each container's name into /etc/hosts and takes it out again, which leaves a time.
reset_times() { touch -r /network.sh $SHARED 2>/dev/null; }

files_as_new() { [ "$(shared_files)" = "$shared_files_at_start" ]; }

reset_times
shared_files_at_start=$(shared_files)

# Fails if the network cannot be made as new, and the worker then replaces it.
# Sockets with unsent data and the addresses of past peers would outlive a trial.
clean() {
    files_as_new || { reset_times && files_as_new; } || return
    unused && return
    ss -K state connected >/dev/null 2>&1
    conntrack -F 2>/dev/null
    ip tcp_metrics flush all 2>/dev/null
    ip neighbour flush all
    nft reset counter inet sandbox refused >/dev/null
    packets
    sent_when_clean=$sent
    [ -z "$(ss -Ht state connected)" ] # not every kernel can end a socket
}

# Opens a port on loopback and sends the socket to the worker. Says so if that worked.
send_listener() {
    python3 -I -S 2>/dev/null <<END || true
import socket
listener = socket.create_server(("127.0.0.1", $2), backlog=256)
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as worker:
    worker.connect("$1")
    socket.send_fds(worker, [b"."], [listener.fileno()])
print("sent")
END
}

subnets() {
    ip -oneline address show scope global | while read -r _ _ _ subnet _; do echo "$subnet"; done
}

resolvers() {
    while read -r key address _; do
        [ "$key" != nameserver ] || echo "${address%%%*}"
    done </etc/resolv.conf
}
