// The sizes are EC2's, as the moto project records them (August 2026). The prices are on demand in
// us-east-1, as Karpenter's AWS provider records them (2026-07-20).

#include "model/instance_group.h"

namespace berth {
namespace {

constexpr const char* kX86 = "x86_64";
constexpr const char* kArm = "arm64";

// The kernel keeps some of the nominal memory. The first machine to join corrects this guess.
constexpr int64_t kUsableMemoryPercent = 96;

struct CatalogEntry {
  const char* name;
  int32_t vcpus;
  int32_t nominal_memory_mib;
  int32_t gpus;
  const char* gpu_model;
  int32_t interfaces;  // With the host's own.
  const char* architecture;
  double usd_per_hour;
};

constexpr CatalogEntry kCatalog[] = {
    {"t3.micro", 2, 1024, 0, "", 2, kX86, 0.0104},
    {"t4g.small", 2, 2048, 0, "", 3, kArm, 0.0168},
    {"t3.small", 2, 2048, 0, "", 3, kX86, 0.0208},
    {"t4g.medium", 2, 4096, 0, "", 3, kArm, 0.0336},
    {"c6g.medium", 1, 2048, 0, "", 2, kArm, 0.034},
    {"m6g.medium", 1, 4096, 0, "", 2, kArm, 0.0385},
    {"t3.medium", 2, 4096, 0, "", 3, kX86, 0.0416},
    {"t4g.large", 2, 8192, 0, "", 3, kArm, 0.0672},
    {"c6g.large", 2, 4096, 0, "", 3, kArm, 0.068},
    {"c7g.large", 2, 4096, 0, "", 3, kArm, 0.0725},
    {"m6g.large", 2, 8192, 0, "", 3, kArm, 0.077},
    {"t3.large", 2, 8192, 0, "", 3, kX86, 0.0832},
    {"c5.large", 2, 4096, 0, "", 3, kX86, 0.085},
    {"c6i.large", 2, 4096, 0, "", 3, kX86, 0.085},
    {"m5.large", 2, 8192, 0, "", 3, kX86, 0.096},
    {"m6i.large", 2, 8192, 0, "", 3, kX86, 0.096},
    {"m7i.large", 2, 8192, 0, "", 3, kX86, 0.1008},
    {"r6g.large", 2, 16384, 0, "", 3, kArm, 0.1008},
    {"r5.large", 2, 16384, 0, "", 3, kX86, 0.126},
    {"r6i.large", 2, 16384, 0, "", 3, kX86, 0.126},
    {"c6g.xlarge", 4, 8192, 0, "", 4, kArm, 0.136},
    {"c7g.xlarge", 4, 8192, 0, "", 4, kArm, 0.145},
    {"m6g.xlarge", 4, 16384, 0, "", 4, kArm, 0.154},
    {"t3.xlarge", 4, 16384, 0, "", 4, kX86, 0.1664},
    {"c5.xlarge", 4, 8192, 0, "", 4, kX86, 0.17},
    {"c6i.xlarge", 4, 8192, 0, "", 4, kX86, 0.17},
    {"m5.xlarge", 4, 16384, 0, "", 4, kX86, 0.192},
    {"m6i.xlarge", 4, 16384, 0, "", 4, kX86, 0.192},
    {"m7i.xlarge", 4, 16384, 0, "", 4, kX86, 0.2016},
    {"r6g.xlarge", 4, 32768, 0, "", 4, kArm, 0.2016},
    {"r5.xlarge", 4, 32768, 0, "", 4, kX86, 0.252},
    {"r6i.xlarge", 4, 32768, 0, "", 4, kX86, 0.252},
    {"c6g.2xlarge", 8, 16384, 0, "", 4, kArm, 0.272},
    {"c7g.2xlarge", 8, 16384, 0, "", 4, kArm, 0.29},
    {"m6g.2xlarge", 8, 32768, 0, "", 4, kArm, 0.308},
    {"t3.2xlarge", 8, 32768, 0, "", 4, kX86, 0.3328},
    {"c5.2xlarge", 8, 16384, 0, "", 4, kX86, 0.34},
    {"c6i.2xlarge", 8, 16384, 0, "", 4, kX86, 0.34},
    {"m5.2xlarge", 8, 32768, 0, "", 4, kX86, 0.384},
    {"m6i.2xlarge", 8, 32768, 0, "", 4, kX86, 0.384},
    {"m7i.2xlarge", 8, 32768, 0, "", 4, kX86, 0.4032},
    {"r5.2xlarge", 8, 65536, 0, "", 4, kX86, 0.504},
    {"r6i.2xlarge", 8, 65536, 0, "", 4, kX86, 0.504},
    {"g4dn.xlarge", 4, 16384, 1, "NVIDIA T4", 3, kX86, 0.526},
    {"c6g.4xlarge", 16, 32768, 0, "", 8, kArm, 0.544},
    {"m6g.4xlarge", 16, 65536, 0, "", 8, kArm, 0.616},
    {"c5.4xlarge", 16, 32768, 0, "", 8, kX86, 0.68},
    {"c6i.4xlarge", 16, 32768, 0, "", 8, kX86, 0.68},
    {"g4dn.2xlarge", 8, 32768, 1, "NVIDIA T4", 3, kX86, 0.752},
    {"m5.4xlarge", 16, 65536, 0, "", 8, kX86, 0.768},
    {"m6i.4xlarge", 16, 65536, 0, "", 8, kX86, 0.768},
    {"g6.xlarge", 4, 16384, 1, "NVIDIA L4", 4, kX86, 0.8048},
    {"m7i.4xlarge", 16, 65536, 0, "", 8, kX86, 0.8064},
    {"g5.xlarge", 4, 16384, 1, "NVIDIA A10G", 4, kX86, 1.006},
    {"r5.4xlarge", 16, 131072, 0, "", 8, kX86, 1.008},
    {"c6g.8xlarge", 32, 65536, 0, "", 8, kArm, 1.088},
    {"g4dn.4xlarge", 16, 65536, 1, "NVIDIA T4", 3, kX86, 1.204},
    {"g5.2xlarge", 8, 32768, 1, "NVIDIA A10G", 4, kX86, 1.212},
    {"c6i.8xlarge", 32, 65536, 0, "", 8, kX86, 1.36},
    {"c5.9xlarge", 36, 73728, 0, "", 8, kX86, 1.53},
    {"m5.8xlarge", 32, 131072, 0, "", 8, kX86, 1.536},
    {"m6i.8xlarge", 32, 131072, 0, "", 8, kX86, 1.536},
    {"g5.4xlarge", 16, 65536, 1, "NVIDIA A10G", 8, kX86, 1.624},
    {"r5.8xlarge", 32, 262144, 0, "", 8, kX86, 2.016},
    {"g4dn.8xlarge", 32, 131072, 1, "NVIDIA T4", 4, kX86, 2.176},
    {"m5.12xlarge", 48, 196608, 0, "", 8, kX86, 2.304},
    {"g5.8xlarge", 32, 131072, 1, "NVIDIA A10G", 8, kX86, 2.448},
    {"r5.12xlarge", 48, 393216, 0, "", 8, kX86, 3.024},
    {"c5.18xlarge", 72, 147456, 0, "", 15, kX86, 3.06},
    {"p3.2xlarge", 8, 62464, 1, "NVIDIA V100", 4, kX86, 3.06},
    {"m6i.16xlarge", 64, 262144, 0, "", 15, kX86, 3.072},
    {"g4dn.12xlarge", 48, 196608, 4, "NVIDIA T4", 8, kX86, 3.912},
    {"g4dn.16xlarge", 64, 262144, 1, "NVIDIA T4", 4, kX86, 4.352},
    {"g6.12xlarge", 48, 196608, 4, "NVIDIA L4", 8, kX86, 4.6016},
    {"m5.24xlarge", 96, 393216, 0, "", 15, kX86, 4.608},
    {"g5.12xlarge", 48, 196608, 4, "NVIDIA A10G", 15, kX86, 5.672},
    {"m6i.32xlarge", 128, 524288, 0, "", 15, kX86, 6.144},
    {"g5.24xlarge", 96, 393216, 4, "NVIDIA A10G", 15, kX86, 8.144},
    {"p3.8xlarge", 32, 249856, 4, "NVIDIA V100", 8, kX86, 12.24},
    {"g5.48xlarge", 192, 786432, 8, "NVIDIA A10G", 7, kX86, 16.288},
    {"p4d.24xlarge", 96, 1179648, 8, "NVIDIA A100", 60, kX86, 21.9576},
    {"p3.16xlarge", 64, 499712, 8, "NVIDIA V100", 8, kX86, 24.48},
    {"p5.48xlarge", 192, 2097152, 8, "NVIDIA H100", 64, kX86, 55.04},
};

}  // namespace

std::span<const MachineType> KnownMachineTypes() {
  static const auto& types = *[] {
    auto* list = new std::vector<MachineType>;
    for (const CatalogEntry& entry : kCatalog) {
      Resources capacity;
      capacity[Resource::kCpu] = entry.vcpus * 1024;
      capacity[Resource::kMemory] =
          static_cast<int32_t>(entry.nominal_memory_mib * kUsableMemoryPercent / 100);
      capacity[Resource::kGpu] = entry.gpus * kWholeGpu;
      capacity[Resource::kEni] = entry.interfaces - 1;
      list->push_back(
          {entry.name, capacity, entry.gpu_model, entry.architecture, entry.usd_per_hour});
    }
    return list;
  }();
  return types;
}

}  // namespace berth
