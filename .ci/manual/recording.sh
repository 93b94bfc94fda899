cp app.c hello.c
aarch64-linux-gnu-gcc hello.c -o hello
