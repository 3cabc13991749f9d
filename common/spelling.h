// How far one name is from another, for hints such as "did you mean".
#pragma once

// The number of single-character edits between two names, ignoring case. Only their first 64 characters count.
unsigned edit_distance(const char *left, const char *right);
