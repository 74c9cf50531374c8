#!/bin/bash
# Turns /opt/harness into a bundle. Arguments: the commands to run in the harness's own folder.
#
#   runtime/  a conda prefix: the interpreter, and whatever the build installs
#   src/      the clone, the folder or the download
#   bin/      a shim for each command in runtime/bin
#   cache/    added later: what a Node harness cached when it was started once
set -eo pipefail
bundle=/opt/harness tools=/opt/build
mkdir -p $bundle/{runtime/bin,src,bin}
cd $bundle/src

export CONDA_PREFIX=$tools PATH=$bundle/runtime/bin:$tools/bin:$PATH
for activation in "$tools"/etc/conda/activate.d/*.sh; do
  if [ -f "$activation" ]; then . "$activation" > /dev/null; fi
done
export PREFIX=$bundle/runtime SWEEPYARD_HARNESS_DIR=$bundle/src
export CARGO_INSTALL_ROOT=$PREFIX GOBIN=$PREFIX/bin UV_PYTHON=$PREFIX/bin/python
export UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never PIP_ROOT_USER_ACTION=ignore
export NPM_CONFIG_{AUDIT,FUND,UPDATE_NOTIFIER}=false ZIG_LOCAL_CACHE_DIR=/tmp/zig
if [ ! -x "$UV_PYTHON" ]; then unset UV_PYTHON; fi

for download in /tmp/download/*; do
  case $download in
    *.tar | *.tar.* | *.tgz) tar --extract --no-same-owner --file "$download" ;;
    *.zip) /usr/bin/python3 -m zipfile --extract "$download" . && chmod -R +x . ;;
    *) if [ -f "$download" ]; then install "$download" .; fi ;;
  esac
done

for command in "$@"; do bash -ec "$command"; done

rm -rf .git $PREFIX/{conda-meta,include,share/{doc,man}}

# `run` finds these first on its PATH. Each takes bin/ off PATH as it starts, so that the agent's
# commands get the task's own python and node.
python="$PREFIX/bin/python3 -su \$isolated" node=$PREFIX/bin/node
if [ -f $bundle/preload.cjs ]; then node+=" --require $bundle/preload.cjs"; fi
for path in "$PREFIX"/bin/*; do
  if [ ! -f "$path" ]; then continue; fi
  first_line=$(head -c 200 "$path" | tr -d '\0' | sed -n 1p)
  case ${path##*/}:$first_line in
    python:* | python3:* | python3.[0-9]:* | python3.[0-9][0-9]:*) start=$python ;;
    node:*) start=$node ;;
    *:'#!'*python*) start="$python '$path'" ;;
    *:'#!'*node*) start="$node '$path'" ;;
    *) start="'$path'" ;;
  esac
  cat > "$bundle/bin/${path##*/}" << END
#!/bin/sh
case \$PATH in *$bundle/bin:*) PATH=\${PATH%%$bundle/bin:*}\${PATH#*$bundle/bin:} ;; esac
# Python ignores the image's PYTHON* variables, unless the recipe has set a path of its own.
[ "\$PYTHONPATH" = "\$SWEEPYARD_TASK_PYTHONPATH" ] && isolated=-E || isolated=
exec $start "\$@"
END
  chmod +x "$bundle/bin/${path##*/}"
done

# Scripts and static programs run in any image. The rest need glibc's loader.
loader=$(ldd /bin/sh | grep -o '/[^ ]*/ld-linux[^ ]*')
if [ -n "$(find $bundle -type f -executable ! -name '*.sh' \
  -exec grep -lF -m1 "$loader" {} \; -quit)" ]; then
  ln -s "$loader" $bundle/loader
fi
uname -m > $bundle/architecture

chmod -R a+rX $bundle
tar --create --sort=name --mtime=@0 --directory $bundle . | openssl dgst -sha256 -r > /tmp/digest
install -m 644 /tmp/digest $bundle/digest
