// Prints who sent a message, before and after two processes have shared their descriptors.
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void show_sender(void) {
    int ends[2], on = 1;
    char byte = 0, control[CMSG_SPACE(sizeof(struct ucred))];
    struct iovec part = {&byte, 1};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
    sendmsg(ends[0], &message, 0);
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    recvmsg(ends[1], &message, 0);
    struct ucred *sender = (struct ucred *)CMSG_DATA(CMSG_FIRSTHDR(&message));
    puts(sender->pid == getpid() ? "caller" : "keeper");
}

int main(void) {
    show_sender();
    if (syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0) == 0) _exit(0);
    show_sender();
    syscall(SYS_clone3, 0, 0);
    puts(errno == ENOSYS ? "no clone3" : "clone3");
}
