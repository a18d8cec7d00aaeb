// A simulated Metal framework, with as much of the Objective-C runtime as the probe calls.
#include <stdint.h>
#include <string.h>

typedef struct { const char *name; int isUnified; uintptr_t memory, newestFamily; } Device;

static Device devices[] = {{"Apple Paravirtual device", 1, 1 << 30, 0}, {"AMD Radeon Pro 5500M", 0, 1ul << 32, 5001}};

void *MTLCopyAllDevices(void) { return devices; }
char *sel_registerName(const char *name) { return strdup(name); }

uintptr_t objc_msgSend(Device *object, const char *selector, uintptr_t argument) {
	if (!strcmp(selector, "count")) return 2;
	if (!strcmp(selector, "objectAtIndex:")) return (uintptr_t)(object + argument);
	if (!strcmp(selector, "name")) return (uintptr_t)object;
	if (!strcmp(selector, "UTF8String")) return (uintptr_t)object->name;
	if (!strcmp(selector, "hasUnifiedMemory")) return object->isUnified;
	if (!strcmp(selector, "recommendedMaxWorkingSetSize")) return object->memory;
	return !strcmp(selector, "supportsFamily:") && argument <= object->newestFamily;
}
