// ExLlamaV2 includes PyTorch's header of this name only for what that includes.
#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>
