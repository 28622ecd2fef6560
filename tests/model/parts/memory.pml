/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Shared words behind store buffers. A store waits in its CPU's buffer for as long as it likes, and
 * only that CPU's loads see it there. Buffers drain in order, so release and acquire are free.
 *
 * A model defines CPUS and WORDS, and starts one process per CPU before any other. Its fences are
 * numbered from 1, and the one that $REMOVE names is left out.
 */

#define DEPTH 6

typedef buffer {
	byte count;
	byte words[DEPTH];
	byte values[DEPTH];
	byte waiting[WORDS]; /* how many of the stores are to each word */
	byte latest[WORDS]
}

buffer buffers[CPUS];
byte memory[WORDS];
byte removed;
bool started;
hidden byte slot;

#define own buffers[_pid]
#define load(word) (own.waiting[word] -> own.latest[word] : memory[word])

inline drain_oldest(from)
{
	memory[from.words[0]] = from.values[0];
	from.waiting[from.words[0]]--;
	from.latest[from.words[0]] = (from.waiting[from.words[0]] -> from.latest[from.words[0]] : 0);
	from.count--;
	for (slot : 1 .. from.count) {
		from.words[slot - 1] = from.words[slot];
		from.values[slot - 1] = from.values[slot]
	}
	from.words[from.count] = 0;
	from.values[from.count] = 0
}

inline drain_while(condition)
{
	do
	:: own.count && (condition) -> drain_oldest(own)
	:: else -> break
	od;
	skip
}

inline append(word, value)
{
	drain_while(own.count == DEPTH);
	own.words[own.count] = word;
	own.values[own.count] = value;
	own.latest[word] = own.values[own.count];
	own.waiting[word]++;
	own.count++
}

inline store(word, value)
{
	d_step { append(word, value) }
}

inline fence(name)
{
	d_step { drain_while(removed != name) }
}

/* An atomic operation that is a full fence. Without the fence, its write waits like any other. */
inline update(name, word, value)
{
	d_step {
		append(word, value);
		drain_while(removed != name)
	}
}

inline exchange(name, word, value, result)
{
	d_step {
		result = load(word);
		append(word, value);
		drain_while(removed != name)
	}
}

/*
 * Taking a lock is no fence, as on weaker machines than x86: a CPU can even take it back while its
 * unlock is still waiting. What it guards is in plain variables.
 */
inline lock(word)
{
	d_step {
		!load(word);
		for (slot : 0 .. own.count - 1) {
			own.values[slot] = (own.words[slot] == word -> 1 : own.values[slot])
		}
		own.latest[word] = (own.waiting[word] != 0);
		memory[word] = 1
	}
}

inline unlock(word)
{
	store(word, 0)
}

/* Each model's init process: drains buffers until nothing else can happen. */
inline run_machine()
{
	c_code { now.removed = getenv("REMOVE") ? atoi(getenv("REMOVE")) : 0; };
	started = true;
	do
	:: d_step { buffers[0].count -> drain_oldest(buffers[0]) }
	:: d_step { buffers[1].count -> drain_oldest(buffers[1]) }
#if CPUS > 2
	:: d_step { buffers[2].count -> drain_oldest(buffers[2]) }
#endif
	:: timeout -> break
	od
}
