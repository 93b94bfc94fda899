/* What breaks the flow of a program. The argument picks one. Each prints how many calls it counted. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

static int calls;
static volatile int signals;
static int *volatile nowhere;
static sigjmp_buf recovery;

SEPARATE void counted(void) { __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED); }

SEPARATE void patched(void) { __asm__ volatile("nop; nop; nop"); }

SEPARATE void empty(void) {}

static void (*volatile indirectly)(void) = counted;

SEPARATE int crash(int value) {
    value = value * 3 + 1;
    __asm__ volatile(".global faulting\nfaulting: str %0, [%1]" : : "r"((long)value), "r"(nowhere));
    return value + calls;
}

static void *work(void *times) {
    for (long i = 0; i < (long)times; i++)
        indirectly();
    return NULL;
}

SEPARATE void on_timer(int number) { signals += number > 0; }

static void on_fault(int number) { siglongjmp(recovery, number); }

int main(int argc, char **argv) {
    const char *what = argv[argc - 1];
    if (!strcmp(what, "threads")) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++)
            pthread_create(&threads[i], NULL, work, (void *)30000);
        pthread_setname_np(pthread_self(), "joiner");
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], NULL);
    } else if (!strcmp(what, "timer")) {
        void (*volatile handler)(int) = on_timer;
        signal(SIGALRM, on_timer);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 700}, {0, 700}}, NULL);
        while (signals < 30) {
            work((void *)3);
            handler(0);
        }
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
    } else if (!strcmp(what, "call-handler")) {
        void (*volatile handler)(int) = on_timer;
        signal(SIGALRM, on_timer);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 700}, {0, 700}}, NULL);
        for (; signals < 200; calls++)
            handler(0);
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    } else if (!strcmp(what, "recover")) {
        signal(SIGSEGV, on_fault);
        if (!sigsetjmp(recovery, 1))
            crash(argc);
        counted();
    } else if (!strcmp(what, "fork")) {
        if (fork() == 0)
            _exit(work((void *)5) != NULL);
        wait(NULL);
        calls = 5;
    } else if (!strcmp(what, "generate")) {
        unsigned *code = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        for (int length = 1; length < 5; length++) {
            for (int i = 0; i <= length; i++)
#ifdef __aarch64__
                code[i] = i < length ? 0xd503201f : 0xd65f03c0; /* NOP, RET */
#else
                code[i] = i < length ? 0xe320f000 : 0xe12fff1e; /* NOP, BX LR */
#endif
            __builtin___clear_cache(code, code + 8);
            ((void (*)(void))code)();
        }
    } else if (!strcmp(what, "patch")) {
        char *code = (char *)patched - ((unsigned long)patched & 1);
        patched();
        mprotect(code - (unsigned long)code % 4096, 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
        memcpy(code, (char *)empty - ((unsigned long)empty & 1), 4);
        __builtin___clear_cache(code, code + 4);
        patched();
    } else if (!strcmp(what, "crash")) {
        crash(argc);
    } else if (!strcmp(what, "exec")) {
        execlp("true", "true", NULL);
    } else {
        putchar(getchar());
        return 42;
    }
    printf("%d\n", calls);
    return 0;
}
