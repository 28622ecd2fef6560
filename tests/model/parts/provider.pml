/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A program that posts in bursts, on the first CPU. */

#define INDEX 0
#define BELL 1
#define QP_LOCK 2
#define WATCHED 3
#define DEFERRING 4
#define DEFERRED 5
#define CQ_ARMED 6
#define WORDS 7
#define CPUS 2

#include "memory.pml"
#include "qp.pml"

bool watching; /* under QP_LOCK: the burst has a deadline */

inline promise()
{
	if
	:: !watching ->
		watching = true;
		store(WATCHED, 1)
	:: else
	fi
}

/* skiff_qp_kick(). The program may ask for a watch, and the device may turn that down. */
inline kick()
{
	answer_bell();
	lock(QP_LOCK);
	if
	:: promise();
		fetch();
		unlock(QP_LOCK);
		/* skiff_qp_end_kick(), by which time the timer may have ended the watch */
		lock(QP_LOCK);
		promise()
	:: fetch()
	fi;
	unlock(QP_LOCK)
}

inline announce_deferral()
{
	update(ANNOUNCE, DEFERRING, 1);
	update(ANNOUNCE, DEFERRED, 1)
}

/* choose_kick(), which may find any post too heavy or too early to wait, and try_to_defer() */
inline post()
{
	publish();
	if
	:: load(WATCHED) ->
		update(RING, BELL, 1);
		if
		:: !load(DEFERRING) -> announce_deferral()
		:: else ->
			if
			:: !load(DEFERRED) -> announce_deferral()
			:: else
			fi
		fi;
		if
		:: load(CQ_ARMED) -> kick()
		:: else ->
			if
			:: load(WATCHED)
			:: else -> kick()
			fi
		fi
	:: kick()
	fi
}

active proctype poster()
{
	started;
	do
	:: posted < 3 -> post()
	:: break
	od
}
