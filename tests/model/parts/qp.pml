/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One QP's send ring and bell. A model gives it the words INDEX, BELL and QP_LOCK. */

byte posted;
byte served; /* under QP_LOCK */
bool run_owed; /* a budget left work over */

inline publish()
{
	atomic {
		posted++;
		store(INDEX, posted)
	}
}

/* skiff_doorbell_answer() */
inline answer_bell()
{
	if
	:: load(BELL) -> update(ANSWER, BELL, 0)
	:: else
	fi
}

inline fetch()
{
	d_step {
		served = load(INDEX);
		run_owed = false
	}
}

/* skiff_qp_run(), and skiff_qp_kick() without a burst */
inline run_qp()
{
	answer_bell();
	lock(QP_LOCK);
	fetch();
	unlock(QP_LOCK)
}

/* Any scan of the bells */
inline serve_if_rung()
{
	if
	:: load(BELL) -> run_qp()
	:: else
	fi
}
