// nvcc -lcusparse
// Solves a tridiagonal system by conjugate gradients, with cuSPARSE and Thrust.
#include <cusparse.h>
#include <thrust/device_vector.h>
#include <thrust/inner_product.h>

#include <vector>

#include "own_clock.cuh"

using Vector = thrust::device_vector<double>;
constexpr int kRows = 1 << 23;

struct Combine {
  double scale;
  __device__ double operator()(double x, double y) const { return x + scale * y; }
};

void combine(const Vector& x, double scale, const Vector& y, Vector& result) {
  thrust::transform(x.begin(), x.end(), y.begin(), result.begin(), Combine{scale});
}

double dot(const Vector& x, const Vector& y) {
  return thrust::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

int main() {
  std::vector<int> starts{0}, columns;
  std::vector<double> values;
  for (int row = 0; row < kRows; starts.push_back(columns.size()), ++row) {
    for (int column = std::max(row - 1, 0); column <= std::min(row + 1, kRows - 1); ++column) {
      columns.push_back(column), values.push_back(column == row ? 2.001 : -1);
    }
  }
  thrust::device_vector<int> gpu_starts(starts), gpu_columns(columns);
  Vector gpu_values(values), x(kRows), residual(kRows, 1), direction(residual), product(kRows);

  cusparseHandle_t sparse;
  cusparseSpMatDescr_t matrix;
  cusparseDnVecDescr_t in, out;
  cusparseCreate(&sparse);
  cusparseCreateCsr(&matrix, kRows, kRows, values.size(), gpu_starts.data().get(),
                    gpu_columns.data().get(), gpu_values.data().get(), CUSPARSE_INDEX_32I,
                    CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F);
  cusparseCreateDnVec(&in, kRows, direction.data().get(), CUDA_R_64F);
  cusparseCreateDnVec(&out, kRows, product.data().get(), CUDA_R_64F);
  const double one = 1, zero = 0;
  size_t bytes;
  cusparseSpMV_bufferSize(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, in, &zero, out,
                          CUDA_R_64F, CUSPARSE_SPMV_CSR_ALG2, &bytes);
  thrust::device_vector<char> scratch(bytes + 1);

  double norm = dot(residual, residual);
  Clock clock;
  for (int iteration = 0; iteration < 200; ++iteration) {
    cusparseSpMV(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, in, &zero, out, CUDA_R_64F,
                 CUSPARSE_SPMV_CSR_ALG2, scratch.data().get());
    const double length = norm / dot(direction, product), earlier_norm = norm;
    combine(x, length, direction, x);
    combine(residual, -length, product, residual);
    norm = dot(residual, residual);
    combine(residual, norm / earlier_norm, direction, direction);
    clock.end_step();
  }
  clock.print(norm);
}
