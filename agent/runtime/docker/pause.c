// Holds the namespaces that a task's containers share, until it is killed. As the first process of
// a shared PID namespace it inherits orphans, and ignoring SIGCHLD has the kernel reap them.
#include <signal.h>
#include <unistd.h>

static void Leave(int signal_number) {
  (void)signal_number;
  _exit(0);
}

int main(void) {
  signal(SIGCHLD, SIG_IGN);
  signal(SIGTERM, Leave);
  for (;;) pause();
}
