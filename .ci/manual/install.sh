# Every installation must decode a workload outside the checkout, and leave nothing behind.

# Only what the page installs is found.
PATH=$HOME/.cargo/bin:${PATH#"$PWD/target/release:"}
set +h
if command -v cstrace; then exit 1; fi
workload=$WORKLOADS/gzip
export DPKG_DEB_COMPRESSOR_TYPE=none

# Most dependencies are those that the tests were built with. What must be built is not optimised.
cheaply=(--config profile.dev.opt-level=1 --config profile.dev.debug=false)
for crate in crates/* nix parquet rustix; do
  cheaply+=(--config="profile.dev.package.${crate#*/}.opt-level=0")
done
export CHEAPLY=${cheaply[*]} CARGO_TARGET_DIR=$PWD/target CARGO_INCREMENTAL=0
cargo() {
  case $1 in
  build) ;;
  install) command cargo "$@" --debug $CHEAPLY ;;
  # Installing from the crates builds them.
  package) command cargo "$@" --no-verify --allow-dirty ;;
  *) command cargo "$@" ;;
  esac
}
export -f cargo

is() { [ "$1" = "$2" ]; }
count() { python3 -c 'import json, sys; print(json.load(sys.stdin)["instructions"])'; }

works_from() (
  is "$(command -v cstrace)" "$1/cstrace"
  cd "$(mktemp -d)"
  cstrace demo
  is "$(cstrace check --json "$workload/snapshot" | count)" "$(count <"$workload/truth.json")"
  # The QEMU plugin is inside the program.
  aarch64-linux-gnu-gcc "$OLDPWD/app.c" -o app
  cstrace record --emulate -- ./app
  cstrace report | grep collatz
)

after_from_git() {
  works_from ~/.cargo/bin
  cargo uninstall cstrace
}

after_from_crate_files() {
  works_from ~/.cargo/bin
  for crate in target/package/*.crate; do
    is "$(tar -tf "$crate" | grep -cE '^[^/]*/(LICENSE-MIT|LICENSE-APACHE|README.md)$')" 3
  done
  # The command does not build the C library, so that is held against the checkout.
  tar -xf target/package/cstrace-opencsd-c-*.crate -C "$TMPDIR"
  diff -r -x 'Cargo.*' -x .cargo_vcs_info.json -x README.md crates/cstrace-opencsd-c "$TMPDIR"/cstrace-opencsd-c-*
}

after_completions_and_manual_pages() {
  man -M ~/.local/share/man cstrace-check | grep -e --strict
  cargo uninstall cstrace
  aarch64-linux-gnu-gcc app.c -o app
  target/release/cstrace record --emulate -- ./app
  samples_on_opencsd=$(samples)
  system >"$TMPDIR/before"
}

samples() { perf script -i "$workload/perf.data" -f --symfs "$workload/symfs" --itrace=i1000000i; }
library_of() { realpath "$(ldd "$1" | awk '/libopencsd_c_api/ { print $3 }')"; }
system() {
  find /etc/ld.so.conf.d /usr/{bin,sbin,lib,share,lib/*/pkgconfig,share/{doc,man/man?}} -maxdepth 1 | sort
  ldconfig -p
  dpkg --verify libopencsd1 libopencsd-dev libopencsd-bin
}
ours=/usr/lib/cstrace/lib/libopencsd_c_api.so.1
theirs=$(library_of /usr/bin/perf)

after_debian_packages() {
  works_from /usr/bin
  is "$(library_of /usr/bin/perf)" "$theirs"
  /usr/lib/cstrace/bin/trc_pkt_lister -ss_dir cstrace-demo -decode | grep INSTR_RANGE
  for page in cstrace:report cstrace-record:--emulate cstrace-lister:-ss_dir cstrace-opencsd:status; do
    man "${page%:*}" | grep -e "${page#*:}"
  done

  is "$(bash -c '. /usr/share/bash-completion/completions/cstrace
    COMP_WORDS=(cstrace export --to bo) COMP_CWORD=3; _cstrace cstrace bo --to; echo "$COMPREPLY"')" bolt
  is "$(zsh -fc 'autoload compinit; compinit -uD; autoload +X $_comps[cstrace] && echo $_comps[cstrace]')" _cstrace
  fish -c 'complete -C "cstrace export --to bo"' | grep ^bolt

  cc crates/cstrace-opencsd-c/tests/c/programs/probe.c -o probe $(pkg-config --cflags --libs cstrace-opencsd)
  is "$(./probe)" 1.8.0
}

after_switching_perf_over() {
  is "$(library_of /usr/bin/perf)" $ours
  [ -n "$samples_on_opencsd" ]
  is "$(samples)" "$samples_on_opencsd"
  is "$(cstrace-opencsd status)" "on: programs load $ours"
}

after_switching_back() {
  is "$(library_of /usr/bin/perf)" "$theirs"
  # Removal must cope with this, and an upgrade must keep it.
  cstrace-opencsd on
  dpkg -i target/debian/cstrace-opencsd_*.deb
  is "$(library_of /usr/bin/perf)" $ours
}

after_removing_the_packages() {
  is "$(library_of /usr/bin/perf)" "$theirs"
  system | diff "$TMPDIR/before" - >&2
}
