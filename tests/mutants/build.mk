# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

.PHONY: mutants
mutants:
	@scripts/install-packages build guest test ci
	@tests/mutants/mutants.test
