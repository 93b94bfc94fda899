# What every page can take for granted.

PATH=$PWD/target/release:/usr/lib/llvm-19/bin:$PATH
cp crates/cstrace/tests/profiles/programs/{work,scramble}.c .
cat work.c scramble.c >app.c

sudo() { "$@"; }
apt() { apt-get -y "$@"; }
# The steps of .ci/run have built and tested the workspace.
cargo() { if [[ $1 =~ ^(build|test|doc)$ ]]; then command cargo "$@" --help; else command cargo "$@"; fi; }

# Gives the compilers of an Arm machine.
on_arm() {
  cc() { aarch64-linux-gnu-gcc "$@"; }
  gcc() { cc "$@"; }
  clang() { command clang --target=aarch64-linux-gnu "$@"; }
}

# Leaves perf.data, a recording of ./app.
record_app() {
  aarch64-linux-gnu-gcc -O2 -g app.c -o app
  cstrace record --emulate "$@" -- ./app
}

# Leaves firmware.elf, its raw ETMv4 trace in trace.bin, and snapshot/ with the same.
trace_firmware() {
  arm-linux-gnueabihf-gcc -g -nostdlib -static -Wl,-e,reset,-Ttext=0x8000,--build-id=none \
    crates/cstrace/tests/profiles/programs/firmware.s -o firmware.elf
  # A-sync, Trace Info, Trace On, T32 at 0x8000; then three calls of tick.
  printf '\0\0\0\0\0\0\0\0\0\0\0\x80\x01\0\x04\x83\0\x80\0\0\0' >trace.bin
  printf '\xf7\xf6\xf7\x96\x03%b' '\xf7' '\xf7' '\xf6\xf7' >>trace.bin
  cstrace demo snapshot
  sed -i 's/^format=.*/format=source_data/' snapshot/trace.ini
  sed -i '/^.dump0/,$d; s/Cortex-A53/Cortex-M7/' snapshot/cpu_0.ini
  cp trace.bin snapshot/trace_0.bin
}

# The emulator stands in for hardware where it can, so that later commands have their input.
not_run() {
  case $1 in
  *--kernel*) ;;
  "cstrace record "*"-- ./app"*) eval "cstrace record --emulate ${1#cstrace record }" ;;
  esac
}
