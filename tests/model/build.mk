# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A verifier for each model. Spin writes its C into the current folder.

$(BUILD)/tests/model/%/pan: tests/model/%.pml $(wildcard tests/model/parts/*.pml)
	@mkdir -p $(@D)
	cd $(@D) && spin -a "$(abspath $<)" && $(CC) -w -DSAFETY -DNOFAIR -o pan pan.c

TEST_TARGETS += $(patsubst tests/model/%.pml,$(BUILD)/tests/model/%/pan, \
	$(wildcard tests/model/*.pml))
