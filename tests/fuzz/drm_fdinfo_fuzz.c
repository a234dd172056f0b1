/* Any bytes as the fdinfo of a GPU's client. */
#include <stdlib.h>
#include <string.h>

#include "counters/drm_fdinfo.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = calloc(1, size + 1);
	struct drm_client client;

	ensure(text);
	memcpy(text, data, size);
	if (drm_client_parse(text, &client))
		ensure(client.driver[0] && memchr(client.driver, 0, DRM_NAME_SIZE));
	ensure(client.part_count <= DRM_PARTS_MAX);
	for (size_t i = 0; i < client.part_count; i++)
		ensure(drm_client_part(&client, client.parts[i].name) == &client.parts[i]);
	free(text);
	return 0;
}
