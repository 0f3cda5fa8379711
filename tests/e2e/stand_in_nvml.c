// Stands in for libnvidia-ml.so.1 on a host with four GPUs. In the folder $STAND_IN_DIR, a file
// "xid" that holds "DEVICE CODE" is delivered as an event and removed. A file STATE-DEVICE gives a
// device a state: "lost", "mig", "unified" for its memory, "reset" if it needs one, or "busy".
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kSuccess = 0, kNotSupported = 3, kTimeout = 10, kGpuIsLost = 15, kXidEvent = 8 };
enum { kRecoveryAction = 230 };

static int devices[] = {0, 1, 2, 3};

struct Event {
  int* device;
  uint64_t type, data;
  unsigned gpu_instance, compute_instance;
};

struct FieldValue {
  unsigned field, scope;
  int64_t time, latency;
  int type, result;
  uint64_t value;
};

int nvmlInit_v2(void) { return kSuccess; }
int nvmlShutdown(void) { return kSuccess; }
int nvmlEventSetFree(void* set) { return kSuccess; }
int nvmlDeviceRegisterEvents(int* device, uint64_t types, void* set) { return kSuccess; }
const char* nvmlErrorString(int result) { return result == kGpuIsLost ? "GPU is lost" : "Other"; }

int nvmlEventSetCreate(void** set) {
  *set = devices;
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = sizeof(devices) / sizeof(devices[0]);
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int** device) {
  *device = &devices[index];
  return kSuccess;
}

int nvmlDeviceGetUUID(int* device, char* text, unsigned size) {
  snprintf(text, size, "GPU-%d", *device);
  return kSuccess;
}

int nvmlDeviceGetName(int* device, char* text, unsigned size) {
  snprintf(text, size, "NVIDIA A100-SXM4-80GB");
  return kSuccess;
}

static int Is(const char* state, const int* device) {
  char path[4096];
  snprintf(path, sizeof(path), "%s/%s-%d", getenv("STAND_IN_DIR"), state, *device);
  return access(path, F_OK) == 0;
}

int nvmlDeviceGetMinorNumber(int* device, unsigned* minor) {
  *minor = *device;
  return kSuccess;
}

int nvmlDeviceGetMigMode(int* device, unsigned* now, unsigned* after_reset) {
  *now = *after_reset = Is("mig", device);
  return kSuccess;
}

int nvmlDeviceGetFieldValues(int* device, int count, struct FieldValue* values) {
  values->result = values->field == kRecoveryAction ? kSuccess : kNotSupported;
  values->value = Is("reset", device);
  return kSuccess;
}

int nvmlDeviceGetMemoryInfo(int* device, uint64_t total_free_used[3]) {
  if (Is("unified", device)) return kNotSupported;
  total_free_used[0] = UINT64_C(80) << 30;
  total_free_used[2] = Is("busy", device) ? UINT64_C(30) << 30 : 0;
  total_free_used[1] = total_free_used[0] - total_free_used[2];
  return Is("lost", device) ? kGpuIsLost : kSuccess;
}

int nvmlDeviceGetUtilizationRates(int* device, unsigned gpu_and_memory[2]) {
  gpu_and_memory[0] = Is("busy", device) ? 90 : 0;
  gpu_and_memory[1] = Is("busy", device) ? 40 : 0;
  return Is("lost", device) ? kGpuIsLost : kSuccess;
}

int nvmlEventSetWait_v2(void* set, struct Event* event, unsigned millis) {
  char path[4096];
  snprintf(path, sizeof(path), "%s/xid", getenv("STAND_IN_DIR"));
  usleep(50 * 1000);
  FILE* file = fopen(path, "r");
  if (file == NULL) return kTimeout;
  unsigned device = 0;
  unsigned code = 0;
  const int fields = fscanf(file, "%u %u", &device, &code);
  fclose(file);
  if (fields != 2) return kTimeout;
  unlink(path);
  *event = (struct Event){.device = &devices[device], .type = kXidEvent, .data = code};
  return kSuccess;
}
