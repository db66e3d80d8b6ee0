/* Three parsed sides with a given area and a right angle. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    double a, b, c;
    if (sscanf(text, "%lf %lf %lf", &a, &b, &c) != 3 || a <= 0 || b <= 0 || c <= 0) {
        return false;
    }
    double half = (a + b + c) / 2, area = sqrt(half * (half - a) * (half - b) * (half - c));
    return fabs(area - 84) < 0.01 && fabs(a * a + b * b - c * c) < 0.01;
}
