# The library that makes a process act as if on another node, with locks of its own.
CLUSTER_NODE_LIBRARY := $(BUILD)/tests/support/cluster_node.so

test-programs: $(CLUSTER_NODE_LIBRARY)

$(CLUSTER_NODE_LIBRARY): tests/support/cluster_node.c
	mkdir -p $(@D)
	$(CC) $(filter-out $(SANITIZE_FLAGS),$(ALL_CFLAGS)) -shared $< -o $@
