/* Series that the lane functions and the routines share, so that both round alike on every host. They take a double or
 * a vector of doubles, and are good to 2^-35. */
#pragma once

/* 2^x for x from -1/2 to 1/2. Term n is (x ln 2)^n / n!; the even and odd terms are summed side by side. */
#define EXP2_SERIES(x)                                                                                                 \
    (EVEN_POWERS(x, 1, 0.2402265069591007, 0.009618129107628477, 0.00015403530393381606, 1.3215486790144305e-06) +     \
     (x) * EVEN_POWERS(x, 0.6931471805599453, 0.055504108664821576, 0.0013333558146428441, 1.5252733804059838e-05,     \
                       1.0178086009239696e-07))

/* log2(m) for m from 3/4 to 3/2, given x = (m - 1) / (m + 1): 2 / ln 2 times the series of artanh. */
#define LOG2_SERIES(x)                                                                                                 \
    (2.8853900817779268 * (x) *                                                                                        \
     EVEN_POWERS(x, 1, 1.0 / 3, 1.0 / 5, 1.0 / 7, EVEN_POWERS(x, 1.0 / 9, 1.0 / 11, 1.0 / 13, 1.0 / 15, 1.0 / 17)))

#define EVEN_POWERS(x, c0, c2, c4, c6, c8)                                                                             \
    ((c0) + (x) * (x) * ((c2) + (x) * (x) * ((c4) + (x) * (x) * ((c6) + (x) * (x) * (c8)))))
