# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Turns the kernel's log of a KUnit run into one result line a case. KUnit indents a suite's
# lines by four spaces, and the lines of a case's parameters by eight.

function fail(name) {
	print "not ok - " name
	printf "%s", detail
	failed++
}

/^    # Subtest: / {
	suite = $3
	planned = seen = 0
	failed_before = failed
	detail = ""
	next
}

/^    1\.\.[0-9]+$/ {
	planned = substr($1, 4) + 0
	next
}

/^    (not )?ok [0-9]+ / {
	name = $0
	sub(/^    (not )?ok [0-9]+ /, "", name)
	if ($1 == "ok")
		print "ok - " suite ": " name
	else
		fail(suite ": " name)
	if (name !~ /# SKIP/)
		ran++
	seen++
	detail = ""
	next
}

/^(not )?ok [0-9]+ / {
	if ($1 == "not" && failed == failed_before)
		fail(suite ": the suite's set-up")
	else if (seen != planned)
		fail(suite ": " seen " of " planned " cases reported")
	suite = ""
	next
}

{ detail = detail "# " $0 "\n" }

END {
	if (suite != "")
		fail(suite ": the suite did not finish")
	if (!ran)
		fail("no KUnit case ran")
	exit failed > 0
}
