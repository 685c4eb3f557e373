/* Prints what a host's port 22 says. Built against musl, it uses that resolver. */
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words) {
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found;
    char said[64] = "";
    if (count != 2 || getaddrinfo(words[1], "22", &wanted, &found)) return 2;
    int link = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(link, found->ai_addr, found->ai_addrlen)) return 3;
    return read(link, said, sizeof said - 1) <= 0 || fputs(said, stdout) < 0;
}
