on_arm
# As the page says, create_llvm_prof 0.19 fails on inlined functions.
sed -i 's/^int scramble(int value)$/APART &/' app.c
after_autofdo_with_clang() { llvm-profdata show --sample app.prof | grep collatz; }
after_bolt() { qemu-aarch64 -L /usr/aarch64-linux-gnu ./app.bolt; }
