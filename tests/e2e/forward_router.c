// forward_router SOCKET [ADDRESS PORT]: stands in for a FireLens router. It takes connections of
// the Forward protocol on a unix socket and on TCP, and prints what arrives as lines of "CONNECTION
// HEX" for a test to decode. SIGTERM ends it.

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { kMostSockets = 64 };

static struct pollfd sockets[kMostSockets];
static int count;
static volatile sig_atomic_t stopping;

static void Stop(int signal_number) { stopping = signal_number; }

static void Watch(int socket_number) {
  if (socket_number < 0 || count == kMostSockets) exit(1);
  sockets[count++] = (struct pollfd){.fd = socket_number, .events = POLLIN};
}

static void Listen(int family, const void* address, socklen_t size) {
  const int listener = socket(family, SOCK_STREAM, 0);
  if (bind(listener, address, size) != 0 || listen(listener, kMostSockets) != 0) {
    perror("cannot listen");
    exit(1);
  }
  Watch(listener);
}

static void PrintInput(int index) {
  unsigned char bytes[4096];
  const ssize_t size = read(sockets[index].fd, bytes, sizeof(bytes));
  if (size <= 0) {
    close(sockets[index].fd);
    sockets[index].fd = -1;
    return;
  }
  printf("%d ", index);
  for (ssize_t at = 0; at < size; ++at) printf("%02x", bytes[at]);
  printf("\n");
  fflush(stdout);
}

int main(int argc, char** argv) {
  signal(SIGTERM, Stop);
  if (argc == 4) {
    const struct sockaddr_in port = {.sin_family = AF_INET,
                                     .sin_port = htons(atoi(argv[3])),
                                     .sin_addr.s_addr = inet_addr(argv[2])};
    Listen(AF_INET, &port, sizeof(port));
  }
  struct sockaddr_un path = {.sun_family = AF_UNIX};
  strncpy(path.sun_path, argv[1], sizeof(path.sun_path) - 1);
  unlink(path.sun_path);
  Listen(AF_UNIX, &path, sizeof(path));

  const int listeners = count;
  for (;;) {
    const int ready = poll(sockets, count, /*timeout=*/100);
    if (ready == 0 && stopping) return 0;
    for (int index = 0; ready > 0 && index < count; ++index) {
      if (sockets[index].revents == 0) continue;
      if (index < listeners) {
        Watch(accept(sockets[index].fd, NULL, NULL));
      } else {
        PrintInput(index);
      }
    }
  }
}
