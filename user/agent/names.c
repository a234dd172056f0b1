#include "agent/names.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BRANCH_BITS 2

/* A trie on the hash, with an entry in every node: it grows by one store, and nothing moves. */
struct name_node {
	struct name_node *_Atomic children[1 << BRANCH_BITS];
	uint64_t hash;
	const char *domain;
	const char *name;
	uint64_t object[]; /* followed by the two strings */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
	return (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
}

/* By words: PyTorch looks a name up at every push, traced or not. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
	const char *const end = text + strlen(text);
	uint64_t word;

	for (; end - text >= (ptrdiff_t)sizeof(word); text += sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 1; text < end; text++)
		word = word << 8 | (unsigned char)*text;
	return mix(hash, word);
}

static struct name_node *node_new(uint64_t hash, const char *domain, const char *name, size_t size,
				  name_initializer *initialize)
{
	const size_t domain_size = strlen(domain) + 1, name_size = strlen(name) + 1;
	struct name_node *node = calloc(1, sizeof(*node) + size + domain_size + name_size);
	char *strings;

	if (!node)
		return NULL;
	strings = (char *)node->object + size;
	node->hash = hash;
	node->domain = memcpy(strings, domain, domain_size);
	node->name = memcpy(strings + domain_size, name, name_size);
	if (initialize)
		initialize(node->object, node->domain, node->name);
	return node;
}

static struct name_node *node_find(struct name_set *set, const char *domain, const char *name,
				   size_t size, name_initializer *initialize)
{
	const uint64_t hash = hash_text(*domain ? hash_text(0, domain) : 0, name);
	struct name_node *_Atomic *link = &set->root;
	struct name_node *fresh = NULL;

	for (uint64_t path = hash;; path <<= BRANCH_BITS) {
		struct name_node *node = atomic_load(link);

		if (!node) {
			fresh = fresh ?: node_new(hash, domain, name, size, initialize);
			if (!fresh || atomic_compare_exchange_strong(link, &node, fresh))
				return fresh;
		}
		if (node->hash == hash && !strcmp(node->name, name) &&
		    (*domain ? !strcmp(node->domain, domain) : !*node->domain)) {
			free(fresh);
			return node;
		}
		link = &node->children[path >> (64 - BRANCH_BITS)];
	}
}

void *names_find(struct name_set *set, const char *domain, const char *name, size_t size,
		 name_initializer *initialize)
{
	struct name_node *node = node_find(set, domain ?: "", name ?: "", size, initialize);

	return node ? node->object : NULL;
}

const char *names_intern(const char *text)
{
	static struct name_set texts;
	const struct name_node *node = text ? node_find(&texts, "", text, 0, NULL) : NULL;

	return node ? node->name : NULL;
}
