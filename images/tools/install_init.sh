TOOLS=/.sweepyard

# Fills the volume with a Python that needs nothing from a task's image, and with init's source.
install_init() (
    set -e
    exec 9<$TOOLS
    flock 9
    [ ! -e $TOOLS/ready ] || exit 0
    stdlib=$(python3 -c 'import os; print(os.path.dirname(os.__file__))')
    mkdir -p $TOOLS/bin $TOOLS/lib
    cp -L /usr/bin/python3 $TOOLS/bin/init
    cp -L $(ldd /usr/bin/python3 | grep -o '/[^ ]*') $TOOLS/lib
    # No option keeps the loader from reading this file, which is the image's to write.
    LC_ALL=C sed 's|/etc/ld[.]so[.]preload|/dev/null/.preload|' $TOOLS/lib/ld-linux* >$TOOLS/bin/sweepyard
    chmod +x $TOOLS/bin/sweepyard
    own=$TOOLS/lib/${stdlib##*/}
    mkdir -p "$own"
    (cd "$stdlib" && cp -RL --parents os.py __future__.py struct.py warnings.py encodings \
        lib-dynload/resource.* "$own")
    cp -R /tmp/init "$own"
    python3 -m compileall -q -f --invalidation-mode unchecked-hash "$own"
    chmod -R a+rX $TOOLS
    sync -f $TOOLS
    touch $TOOLS/ready
)
