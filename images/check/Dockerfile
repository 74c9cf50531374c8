# Where `harness check` runs: no Python, Node, git or libstdc++ that a harness could lean on.
FROM sweepyard-base
RUN mkdir /opt/check && mv "$(realpath /usr/bin/python3)" /opt/check/interpreter \
 && rm /usr/bin/python* /usr/bin/node* /usr/bin/git /usr/bin/curl /usr/lib/*/libstdc++.so* \
 && for decoy in python python3 node; do \
      printf '#!/bin/sh\necho "the task owns this"; exit 1\n' > /usr/bin/$decoy; \
      chmod +x /usr/bin/$decoy; \
    done \
 && useradd --create-home agent && install --directory --owner agent '/srv/other project'
COPY . /opt/check
RUN chmod -R a+rX /opt/check
