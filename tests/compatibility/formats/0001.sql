BEGIN TRANSACTION;
CREATE TABLE tenure_checkpoints (
	run_id VARCHAR(32) NOT NULL, 
	name_hash VARCHAR(32) NOT NULL, 
	name TEXT NOT NULL, 
	kind VARCHAR(8) NOT NULL, 
	state VARCHAR(16) NOT NULL, 
	value TEXT, 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	sealed INTEGER DEFAULT 0 NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (run_id, name_hash)
);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a2ee7e6e956c46aaf','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798227514627255);
INSERT INTO "tenure_checkpoints" VALUES('06637a7817d46d6640041cf6cd','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798227514654485);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a2ee7e6e956c46aaf','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"77db6006d95f68ee40b97041550fd6d1c469a76c279cd29dde4a3ca284a3f6db"}',1,0,1798227514686117);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a376425bf5317ad47','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798227514721241);
INSERT INTO "tenure_checkpoints" VALUES('06637a7817d46d6640041cf6cd','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"77db6006d95f68ee40b97041550fd6d1c469a76c279cd29dde4a3ca284a3f6db"}',1,0,1798227514753222);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a376425bf5317ad47','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',1,0,1798227514820519);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a376425bf5317ad47','dec44fd1299c2f5b59b6d605e4262f9a','pay','effect','in_doubt',NULL,1,0,1798227514829515);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a3e7c989303d0312c','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798227514902218);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a3e7c989303d0312c','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',1,0,1798227514922593);
INSERT INTO "tenure_checkpoints" VALUES('06637a781a3e7c989303d0312c','dec44fd1299c2f5b59b6d605e4262f9a','pay','effect','done','"8b19448253cf2671fb0537ad1844d926"',1,0,1798227514925255);
CREATE TABLE tenure_diagnostics (
	run_id VARCHAR(32) NOT NULL, 
	attempt BIGINT NOT NULL, 
	trace TEXT NOT NULL, 
	log TEXT NOT NULL, 
	PRIMARY KEY (run_id, attempt)
);
INSERT INTO "tenure_diagnostics" VALUES('06637a781a376425bf5317ad47',1,'Traceback (most recent call last):
  File "execution.py", line 45, in _run
    ending = _call(attempt)
             ^^^^^^^^^^^^^^
  File "execution.py", line 67, in _call
    value = attempt.call(job.function, attempt.context(), *args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 264, in call
    return function(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "app_86aa5bcb.py", line 38, in work
    key = ctx.effect("pay", lambda key: 1 / 0 if how == "needs_review" else key)
          ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "context.py", line 147, in effect
    return self._attempt.journal.effect(name, fn, verify, idempotent)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal.py", line 115, in effect
    return self._applied(name, self._apply(name, function, key, in_doubt))
                               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal.py", line 128, in _apply
    return attempt.call(function, key)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 264, in call
    return function(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "app_86aa5bcb.py", line 38, in <lambda>
    key = ctx.effect("pay", lambda key: 1 / 0 if how == "needs_review" else key)
                                        ~~^~~
ZeroDivisionError: division by zero
','');
INSERT INTO "tenure_diagnostics" VALUES('06637a781a460223dcd37d1898',1,'Traceback (most recent call last):
  File "execution.py", line 45, in _run
    ending = _call(attempt)
             ^^^^^^^^^^^^^^
  File "execution.py", line 67, in _call
    value = attempt.call(job.function, attempt.context(), *args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 264, in call
    return function(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "app_86aa5bcb.py", line 28, in work
    raise ValueError("A fault")
ValueError: A fault
','');
INSERT INTO "tenure_diagnostics" VALUES('06637a781a52779eb58de963e6',1,'Traceback (most recent call last):
  File "execution.py", line 45, in _run
    ending = _call(attempt)
             ^^^^^^^^^^^^^^
  File "execution.py", line 67, in _call
    value = attempt.call(job.function, attempt.context(), *args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 264, in call
    return function(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "app_86aa5bcb.py", line 30, in work
    ctx.sleep(60)
  File "context.py", line 87, in sleep
    sleep(self._attempt, seconds)
  File "context.py", line 176, in sleep
    attempt.check()
  File "attempt.py", line 112, in check
    self.raise_if_due()
  File "attempt.py", line 108, in raise_if_due
    raise self.giving(stop)
tenure._context.stops.Halt: The run used up its time budget.
','');
CREATE TABLE tenure_events (
	seq INTEGER NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	at BIGINT NOT NULL, 
	kind VARCHAR(32) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	actor VARCHAR(255), 
	note TEXT, 
	PRIMARY KEY (seq)
);
INSERT INTO "tenure_events" VALUES(1,'06637a781a4cacc2e338266173',0,1798227512438886,'cancelled','cancelled','bo','Not needed');
INSERT INTO "tenure_events" VALUES(2,'06637a781a2ee7e6e956c46aaf',1,1798227514813341,'cancel_requested','cancel_requested','bo',NULL);
INSERT INTO "tenure_events" VALUES(3,'06637a781a376425bf5317ad47',1,1798227514594506,'started','running','worker-c3d90e97fb19',NULL);
INSERT INTO "tenure_events" VALUES(4,'06637a781a376425bf5317ad47',1,1798227514881156,'needs_review','needs_review','worker-c3d90e97fb19','The job raised an error. An operator can see it under run 06637a781a376425bf5317ad47. An outside effect may or may not have happened. Someone must check, and resolve it.');
INSERT INTO "tenure_events" VALUES(5,'06637a781a460223dcd37d1898',1,1798227514832345,'started','running','worker-c3d90e97fb19',NULL);
INSERT INTO "tenure_events" VALUES(6,'06637a781a460223dcd37d1898',1,1798227514916212,'failed','failed','worker-c3d90e97fb19','The job raised an error. An operator can see it under run 06637a781a460223dcd37d1898.');
INSERT INTO "tenure_events" VALUES(7,'06637a781a52779eb58de963e6',1,1798227514904486,'started','running','worker-c3d90e97fb19',NULL);
INSERT INTO "tenure_events" VALUES(8,'06637a781a52779eb58de963e6',1,1798227515410681,'timed_out','timed_out','worker-c3d90e97fb19','The run used up its time budget.');
CREATE TABLE tenure_files (
	id VARCHAR(32) NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	location TEXT NOT NULL, 
	size BIGINT, 
	closed_at BIGINT, 
	PRIMARY KEY (id)
);
CREATE TABLE tenure_guards (
	name VARCHAR(255) NOT NULL, 
	starts BIGINT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE tenure_locks (
	id VARCHAR(32) NOT NULL, 
	"key" VARCHAR(32) NOT NULL, 
	name TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	process TEXT, 
	session BIGINT, 
	waiting INTEGER DEFAULT 0 NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE tenure_pauses (
	queue VARCHAR(255) NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (queue)
);
INSERT INTO "tenure_pauses" VALUES('mail',1798227515442869);
CREATE TABLE tenure_results (
	run_id VARCHAR(32) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (run_id)
);
INSERT INTO "tenure_results" VALUES('06637a781a3e7c989303d0312c','{"first":1,"key":"8b19448253cf2671fb0537ad1844d926","rows":4}');
CREATE TABLE tenure_runs (
	id VARCHAR(32) NOT NULL, 
	job VARCHAR(255) NOT NULL, 
	queue VARCHAR(255) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	lane BIGINT NOT NULL, 
	rank INTEGER DEFAULT 0 NOT NULL, 
	ready INTEGER DEFAULT 0 NOT NULL, 
	created_at BIGINT NOT NULL, 
	due_at BIGINT NOT NULL, 
	deadline_at BIGINT, 
	wake_at BIGINT, 
	owner VARCHAR(255), 
	args TEXT, 
	context TEXT, 
	on_interrupt VARCHAR(8) NOT NULL, 
	budget BIGINT, 
	hooks INTEGER DEFAULT 0 NOT NULL, 
	"key" TEXT, 
	key_hash VARCHAR(32), 
	active_key VARCHAR(32), 
	partition_key VARCHAR(32), 
	request_key VARCHAR(32), 
	request_args VARCHAR(32), 
	rerun_of VARCHAR(32), 
	resumed_by VARCHAR(32), 
	lineage VARCHAR(32), 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	failures INTEGER DEFAULT 0 NOT NULL, 
	deaths INTEGER DEFAULT 0 NOT NULL, 
	worker VARCHAR(32), 
	started_at BIGINT, 
	claimed_at BIGINT, 
	spent BIGINT, 
	cancel INTEGER DEFAULT 0 NOT NULL, 
	cancel_by VARCHAR(255), 
	report BIGINT, 
	stage VARCHAR(255), 
	done BIGINT, 
	total BIGINT, 
	eta_low BIGINT, 
	eta_high BIGINT, 
	slow_at BIGINT, 
	counts TEXT, 
	message TEXT, 
	reason VARCHAR(32), 
	finished_at BIGINT, 
	keep_status BIGINT NOT NULL, 
	keep_result BIGINT NOT NULL, 
	keep_diagnostics BIGINT NOT NULL, 
	keep_least BIGINT NOT NULL, 
	purge_at BIGINT, 
	purged INTEGER DEFAULT 0 NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT tenure_runs_state CHECK (status IN ('pending', 'running', 'cancel_requested', 'needs_review', 'completed', 'failed', 'cancelled', 'timed_out') AND (active_key IS NULL OR status NOT IN ('completed', 'failed', 'cancelled', 'timed_out')))
);
INSERT INTO "tenure_runs" VALUES('06637a7817d46d6640041cf6cd','work','default','running',-5412358794470590565,0,0,1798227512401950,1798227512401950,NULL,NULL,'ana','{"how":"running"}',NULL,'resume',NULL,0,'running','8f99c181fdf9c5a51113d292a34675a1','8f99c181fdf9c5a51113d292a34675a1',NULL,'570b630815a821603baa0ade39519cca','9854b08ed391a5f171754b55b92ffe13',NULL,NULL,NULL,1,0,0,'worker-c3d90e97fb19',1798227514577653,1798227514577653,NULL,0,NULL,2,'rows',2,4,NULL,NULL,NULL,'{"rows":2}',NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0);
INSERT INTO "tenure_runs" VALUES('06637a781a2ee7e6e956c46aaf','work','default','cancel_requested',-5412358794470590565,0,0,1798227512406863,1798227512406863,NULL,NULL,'ana','{"how":"cancel_requested"}',NULL,'resume',NULL,0,'cancel_requested','218d1ce16a7364514a6ffae37ff06315','218d1ce16a7364514a6ffae37ff06315',NULL,'bd66ea969cfcb96ec69ea718bd57a6a0','3439a32b436a2d4befebdc713e0a9824',NULL,NULL,NULL,1,0,0,'worker-c3d90e97fb19',1798227514588530,1798227514588530,NULL,1,'bo',2,'rows',2,4,NULL,NULL,NULL,'{"rows":2}',NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0);
INSERT INTO "tenure_runs" VALUES('06637a781a376425bf5317ad47','work','default','needs_review',-5412358794470590565,0,0,1798227512408779,1798227512408779,NULL,NULL,'ana','{"how":"needs_review"}',NULL,'resume',NULL,0,'needs_review','34f0aa7d086ad886d7ef470df7ec44d1','34f0aa7d086ad886d7ef470df7ec44d1',NULL,'dea931753fec221bf5636f71444e7671','c654015253d2cc79d9d20d391eeb94ad',NULL,NULL,NULL,1,1,0,'worker-c3d90e97fb19',1798227514594506,NULL,239413,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{"rows":4}','The job raised an error. An operator can see it under run 06637a781a376425bf5317ad47. An outside effect may or may not have happened. Someone must check, and resolve it.','effect_uncertain',NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0);
INSERT INTO "tenure_runs" VALUES('06637a781a3e7c989303d0312c','work','default','completed',-5412358794470590565,0,0,1798227512410701,1798227512410701,NULL,NULL,'ana','{"how":"completed"}',NULL,'resume',NULL,0,'completed','e92b97b59917e1f738670cfa88dd9020',NULL,NULL,'b8bdcc8ed8d635b93c514a13e883eac8','3727b79b84528b91b70bf4112c07634e',NULL,NULL,NULL,1,0,0,'worker-c3d90e97fb19',1798227514832345,1798227514832345,89527,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{"rows":4}',NULL,NULL,1798227514927158,630720000000000,630720000000000,630720000000000,630720000000000,2428947514927158,0);
INSERT INTO "tenure_runs" VALUES('06637a781a460223dcd37d1898','work','default','failed',-5412358794470590565,0,0,1798227512412488,1798227512412488,NULL,NULL,'ana','{"how":"failed"}',NULL,'resume',NULL,0,'failed','b51a1acc02b5be0d9285ab5a2b5a881b',NULL,NULL,'6d3ee1bf35df2155d3de43922239bf03','f9c7f488072cf1d33eb4d82a5bb876de',NULL,NULL,NULL,1,1,0,'worker-c3d90e97fb19',1798227514832345,NULL,45729,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The job raised an error. An operator can see it under run 06637a781a460223dcd37d1898.','error',1798227514916212,630720000000000,630720000000000,630720000000000,630720000000000,2428947514916212,0);
INSERT INTO "tenure_runs" VALUES('06637a781a4cacc2e338266173','work','default','cancelled',-5412358794470590565,0,0,1798227512414087,1798227512414087,NULL,NULL,'ana','{"how":"cancelled"}',NULL,'resume',NULL,0,'cancelled','7974da7bb5129afb0ade986761129db0',NULL,NULL,'d5f4f80af64d2896117e1807558b9234','332c63012c3e1080cdab40e6712a2ee6',NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,1,'bo',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Cancelled. What the run had committed stays.','cancelled',1798227512438886,630720000000000,630720000000000,630720000000000,630720000000000,2428947512438886,0);
INSERT INTO "tenure_runs" VALUES('06637a781a52779eb58de963e6','work','default','timed_out',-5412358794470590565,0,0,1798227512415487,1798227512415487,NULL,NULL,'ana','{"how":"timed_out"}',NULL,'resume',500000,0,'timed_out','26fe9fbdb4b767a5d2954336970e2e97',NULL,NULL,'f08d7141cc5d08525d354802ee812742','084a84ab71bf7c5a6d1b6ee70d5d9885',NULL,NULL,NULL,1,0,0,'worker-c3d90e97fb19',1798227514904486,NULL,503439,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The run used up its time budget.','budget',1798227515410681,630720000000000,630720000000000,630720000000000,630720000000000,2428947515410681,0);
INSERT INTO "tenure_runs" VALUES('06637a7848347dae3275c6ef08','work','default','pending',-5412358794470590565,0,1,1798227515422962,1798227515422962,NULL,NULL,'ana','{"how":"pending"}',NULL,'resume',NULL,0,'pending','635d0889b3ea532e4c7be88b24842bb7','635d0889b3ea532e4c7be88b24842bb7',NULL,'f425619d29a527afb69469fbede2abf3','a10cb49758068c6111980736cf15c954',NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0);
CREATE TABLE tenure_schedules (
	job VARCHAR(255) NOT NULL, 
	name VARCHAR(255), 
	expression TEXT NOT NULL, 
	timezone VARCHAR(255) NOT NULL, 
	since BIGINT NOT NULL, 
	last_tick BIGINT, 
	next_tick BIGINT NOT NULL, 
	last_run VARCHAR(32), 
	skipped BIGINT NOT NULL, 
	last_skipped BIGINT, 
	skip_reason TEXT, 
	PRIMARY KEY (job)
);
CREATE TABLE tenure_stages (
	seq INTEGER NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	began_at BIGINT NOT NULL, 
	ended_at BIGINT NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "tenure_stages" VALUES(1,'06637a781a376425bf5317ad47',1,'rows',1798227514740771,1798227514824298);
INSERT INTO "tenure_stages" VALUES(2,'06637a781a3e7c989303d0312c',1,'rows',1798227514904429,1798227514923392);
CREATE TABLE tenure_starts (
	job VARCHAR(255) NOT NULL, 
	earlier BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (job, earlier)
);
CREATE TABLE tenure_tallies (
	minute BIGINT NOT NULL, 
	name_hash VARCHAR(32) NOT NULL, 
	job VARCHAR(255) NOT NULL, 
	kind VARCHAR(16) NOT NULL, 
	label VARCHAR(255) NOT NULL, 
	bucket INTEGER DEFAULT 0 NOT NULL, 
	n BIGINT NOT NULL, 
	total BIGINT NOT NULL, 
	PRIMARY KEY (minute, name_hash)
);
INSERT INTO "tenure_tallies" VALUES(0,'324622621bc06c5d45c44c36436d0564','work','run','cancelled:cancelled',0,1,0);
INSERT INTO "tenure_tallies" VALUES(29970458,'324622621bc06c5d45c44c36436d0564','work','run','cancelled:cancelled',0,1,0);
INSERT INTO "tenure_tallies" VALUES(29970458,'957bb0deb789db3dc2a5edd02f8efbfc','','backlog','',0,6,0);
INSERT INTO "tenure_tallies" VALUES(0,'3b17599a88a116372cb3aeffd4010f03','work','stage','rows',1,2,102490);
INSERT INTO "tenure_tallies" VALUES(29970458,'3b17599a88a116372cb3aeffd4010f03','work','stage','rows',1,2,102490);
INSERT INTO "tenure_tallies" VALUES(0,'06be667cc090342a498e09d6ece74a2f','work','run','needs_review:effect_uncertain',2,1,239413);
INSERT INTO "tenure_tallies" VALUES(0,'600b373599580fe28541cb89f9b7a322','work','run','failed:error',1,1,45729);
INSERT INTO "tenure_tallies" VALUES(0,'e80dc103cd9d0ed9255f45d2121f85c8','work','run','completed:',1,1,89527);
INSERT INTO "tenure_tallies" VALUES(29970458,'06be667cc090342a498e09d6ece74a2f','work','run','needs_review:effect_uncertain',2,1,239413);
INSERT INTO "tenure_tallies" VALUES(29970458,'600b373599580fe28541cb89f9b7a322','work','run','failed:error',1,1,45729);
INSERT INTO "tenure_tallies" VALUES(29970458,'e80dc103cd9d0ed9255f45d2121f85c8','work','run','completed:',1,1,89527);
CREATE TABLE tenure_tokens (
	token_hash VARCHAR(64) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	operator INTEGER DEFAULT 0 NOT NULL, 
	created_at BIGINT NOT NULL, 
	PRIMARY KEY (token_hash)
);
CREATE TABLE tenure_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT tenure_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "tenure_version" VALUES('0001');
CREATE TABLE tenure_workers (
	id VARCHAR(32) NOT NULL, 
	host VARCHAR(255) NOT NULL, 
	pid BIGINT NOT NULL, 
	jobs TEXT NOT NULL, 
	queues TEXT NOT NULL, 
	lease BIGINT NOT NULL, 
	started_at BIGINT NOT NULL, 
	beat_at BIGINT NOT NULL, 
	draining INTEGER DEFAULT 0 NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "tenure_workers" VALUES('worker-c3d90e97fb19','host',27191,'{"work": {"name": "work", "concurrency": null, "partitioned": false, "rate": null}}','[]',30000000,1798227513729859,1798227513729859,0);
CREATE INDEX tenure_runs_ready ON tenure_runs (ready, lane, rank, due_at, id) WHERE ready = 1;
CREATE INDEX tenure_runs_status ON tenure_runs (status, job, due_at);
CREATE UNIQUE INDEX tenure_runs_active_key ON tenure_runs (active_key) WHERE active_key IS NOT NULL;
CREATE UNIQUE INDEX tenure_runs_request_key ON tenure_runs (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX tenure_runs_wake_at ON tenure_runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX tenure_runs_purge_at ON tenure_runs (purge_at) WHERE purge_at IS NOT NULL;
CREATE INDEX tenure_runs_owner ON tenure_runs (owner, id) WHERE owner IS NOT NULL;
CREATE INDEX tenure_runs_key_hash ON tenure_runs (key_hash, id) WHERE key_hash IS NOT NULL;
CREATE INDEX tenure_events_run ON tenure_events (run_id);
CREATE INDEX tenure_stages_run ON tenure_stages (run_id);
CREATE INDEX tenure_files_run ON tenure_files (run_id);
CREATE INDEX tenure_locks_at ON tenure_locks (at);
COMMIT;
