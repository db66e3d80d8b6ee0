// Each gate hides a crash behind a use of the C++ library. The argument names the gate.
#include <cassert>
#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

static void strings() {
    std::string line;
    std::getline(std::cin, line);
    size_t colon = line.find(':');
    if (colon != std::string::npos && line.substr(0, colon) == "user") {
        std::string greeting = "hello " + line.substr(colon + 1);
        greeting += '!';
        assert(greeting != "hello root!");
    }
}

static void conversion() {
    std::string word;
    std::cin >> word;
    try {
        assert(std::stoi(word) != -40961);
    } catch (const std::exception &) {
        return;
    }
}

static void numbers() {
    int count;
    double price;
    if (std::cin >> count >> price) {
        assert(count != 1234 || price < 99.5 || price > 99.6);
    }
}

static void fields() {
    std::ios::sync_with_stdio(false);
    std::string line, verb;
    long amount;
    std::getline(std::cin, line);
    std::istringstream fields(line);
    if (fields >> verb >> amount && verb == "withdraw") {
        assert(amount != 65537);
    }
}

static void file() {
    std::ifstream file("A");
    char magic[4] = {};
    if (file.read(magic, sizeof magic) && std::memcmp(magic, "RIFF", sizeof magic) == 0) {
        assert(file.get() != 0xf7);
    }
}

int main(int, char **argv) {
    const struct {
        const char *name;
        void (*pass)();
    } gates[] = {{"strings", strings}, {"conversion", conversion}, {"numbers", numbers}, {"fields", fields}, {"file", file}};
    for (const auto &gate : gates) {
        if (std::strcmp(argv[1], gate.name) == 0) {
            gate.pass();
        }
    }
}
