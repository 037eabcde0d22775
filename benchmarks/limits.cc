// The fair limit for each family of programs: the short loop that one would write by hand, for one core. Each takes
// the arguments and then the results of the case with its name, and limits.py checks that the results are the same.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

extern "C" {

void kalman_scan_3x3(const double a[3][3], const double* h, const double* ys, double* __restrict costs) {
  double m[3] = {}, p[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  for (int t = 0; t < 40'000; ++t) {
    double next[3] = {}, ap[3][3] = {}, ph[3] = {}, s = 0.5, r = ys[t];
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j) {
        next[i] += a[i][j] * m[j];
        for (int k = 0; k < 3; ++k) ap[i][j] += a[i][k] * p[k][j];
      }
    }
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j) {
        p[i][j] = (i == j ? 0.1 : 0) + ap[i][0] * a[j][0] + ap[i][1] * a[j][1] + ap[i][2] * a[j][2];
        ph[i] += p[i][j] * h[j];
      }
      s += h[i] * ph[i];
      r -= h[i] * next[i];
    }
    for (int i = 0; i < 3; ++i) {
      m[i] = next[i] + ph[i] * (r / s);
      for (int j = 0; j < 3; ++j) p[i][j] -= ph[i] * ph[j] / s;
    }
    costs[t] = r * r / s;
  }
}

void ode_rk4(const double* start, double (*__restrict path)[3]) {
  constexpr double kStep = 1e-3, kAhead[] = {0, kStep / 2, kStep / 2, kStep}, kWeight[] = {1, 2, 2, 1};
  double y[3] = {start[0], start[1], start[2]};
  for (int t = 0; t < 50'000; ++t) {
    double k[3] = {}, sum[3] = {};
    for (int stage = 0; stage < 4; ++stage) {
      double z[3];
      for (int i = 0; i < 3; ++i) z[i] = stage == 0 ? y[i] : y[i] + kAhead[stage] * k[i];
      k[0] = z[1];
      k[1] = -std::sin(z[0]) - 0.01 * z[1];
      k[2] = z[0] - z[2];
      for (int i = 0; i < 3; ++i) sum[i] += kWeight[stage] * k[i];
    }
    for (int i = 0; i < 3; ++i) path[t][i] = y[i] += kStep / 6 * sum[i];
  }
}

void read_then_shift_window(const float* start, const int32_t* where, float* __restrict buffer,
                            float* __restrict taken) {
  std::copy_n(start, 50'000, buffer);
  for (int t = 0; t < 4000; ++t) {
    taken[t] = buffer[where[t]];
    std::memmove(buffer + where[t], buffer + where[t] + 1, 16 * sizeof(float));
  }
}

void ragged_loops_under_vmap(const int32_t* steps, const double* start, double (*__restrict out)[2000]) {
  for (int b = 0; b < 32; ++b) {
    double y = start[b];
    for (int i = 0; i < steps[b]; ++i) out[b][i] = y = 0.99 * y + 0.02;
    std::fill(out[b] + steps[b], out[b] + 2000, 0);
  }
}

void rare_branch_under_vmap(const double* x, double* __restrict out) {
  for (int i = 0; i < 100'000; ++i) {
    double e = x[i];
    for (int k = 0; x[i] > 0.99 && k < 20; ++k) e = x[i] + 0.3 * std::sin(e);
    out[i] = x[i] > 0.99 ? e : 2 * e;
  }
}

void heat_3d(const float* start, float* result) {
  constexpr int kSide = 128, kPlane = kSide * kSide, kSize = kPlane * kSide;
  static std::vector<float> spare(kSize);
  float *from = result, *to = spare.data();
  std::copy_n(start, kSize, from);
  std::copy_n(start, kSize, to);
  for (int sweep = 0; sweep < 20; ++sweep, std::swap(from, to)) {
    for (int z = 1; z < kSide - 1; ++z) {
      for (int y = 1; y < kSide - 1; ++y) {
        const float* __restrict u = from + z * kPlane + y * kSide;
        float* __restrict next = to + z * kPlane + y * kSide;
        for (int x = 1; x < kSide - 1; ++x)
          next[x] = u[x] + 0.1F * (u[x + kPlane] + u[x - kPlane] + u[x + kSide] + u[x - kSide] + u[x + 1] + u[x - 1] -
                                   6 * u[x]);
      }
    }
  }
}

void all_pairs_gravity(const double (*position)[3], const double* mass, double (*__restrict acceleration)[3]) {
  constexpr int kBodies = 2048;
  static double p[3][kBodies];
  for (int i = 0; i < kBodies; ++i)
    for (int c = 0; c < 3; ++c) p[c][i] = position[i][c];
  for (int i = 0; i < kBodies; ++i) {
    double sum[3] = {};
    for (int j = 0; j < kBodies; ++j) {
      const double d[3] = {p[0][j] - p[0][i], p[1][j] - p[1][i], p[2][j] - p[2][i]};
      const double r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01, pull = mass[j] / (r2 * std::sqrt(r2));
      for (int c = 0; c < 3; ++c) sum[c] += d[c] * pull;
    }
    std::copy_n(sum, 3, acceleration[i]);
  }
}

void graph_messages(const float (*x)[32], const int32_t* source, const int32_t* target, float (*__restrict sums)[32]) {
  std::memset(sums, 0, sizeof(float[20'000][32]));
  for (int e = 0; e < 300'000; ++e)
    for (int f = 0; f < 32; ++f) sums[target[e]][f] += std::max(x[source[e]][f] - x[target[e]][f], 0.0F);
}

}  // extern "C"
