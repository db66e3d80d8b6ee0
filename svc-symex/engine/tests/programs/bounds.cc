// Has two faults that both end in the same function of the standard library.
#include <cstdio>
#include <vector>

static int first(const std::vector<int> &values) { return values.at(3); }
static int second(const std::vector<int> &values) { return values.at(4); }

int main() {
    const std::vector<int> values(2);
    const int choice = std::getchar();
    return choice == 'f' ? first(values) : choice == 's' ? second(values) : 0;
}
