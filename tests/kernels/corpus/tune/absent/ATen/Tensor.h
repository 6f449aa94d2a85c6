// ExLlamaV2 names PyTorch's tensors only in declarations of host functions.
namespace at {
class Tensor;
}
