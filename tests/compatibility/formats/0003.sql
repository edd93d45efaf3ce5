BEGIN TRANSACTION;
CREATE TABLE tenure_children (
	run_id VARCHAR(32) NOT NULL, 
	parent VARCHAR(32) NOT NULL, 
	name_hash VARCHAR(32) NOT NULL, 
	position INTEGER DEFAULT 0 NOT NULL, 
	state VARCHAR(16) NOT NULL, 
	cancel_level INTEGER DEFAULT 0 NOT NULL, 
	item TEXT, 
	joined BIGINT, 
	PRIMARY KEY (run_id)
);
INSERT INTO "tenure_children" VALUES('0663f069d20e7ed776ae3a95e9','0663f069c286774dcba0ccd9af','27232cc9290f5541d55404676a41d60a',0,'completed',0,'55dc1c6e7f042976c711925b5c9734bb',NULL);
INSERT INTO "tenure_children" VALUES('0663f069d20e7fd776ae3a95e9','0663f069c286774dcba0ccd9af','27232cc9290f5541d55404676a41d60a',1,'live',0,'5f7edd6efd7872b5a5f986362734db06',NULL);
INSERT INTO "tenure_children" VALUES('0663f069d23964e4482785145c','0663f069c28388dd23b6938708','23a8ac59db31efb053c4358769c14a3a',0,'live',0,NULL,NULL);
INSERT INTO "tenure_children" VALUES('0663f069d2904e3fcfd67e2729','0663f069c28b9d2052f4cb6056','23a8ac59db31efb053c4358769c14a3a',0,'live',0,NULL,NULL);
INSERT INTO "tenure_children" VALUES('0663f069d3d8f640601d026281','0663f069c2fe130ea44d0f7391','23a8ac59db31efb053c4358769c14a3a',0,'live',0,NULL,NULL);
CREATE TABLE tenure_diagnostics (
	run_id VARCHAR(32) NOT NULL, 
	attempt BIGINT NOT NULL, 
	trace TEXT NOT NULL, 
	log TEXT NOT NULL, 
	cause TEXT, 
	error_type VARCHAR(255), 
	PRIMARY KEY (run_id, attempt)
);
INSERT INTO "tenure_diagnostics" VALUES('0663f069c314271fe7d094cbb4',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 56, in order
    raise tenure.Failure("Turned down")
tenure.errors.Failure: Turned down
','','tenure.errors.Failure: Turned down','tenure.errors.Failure');
INSERT INTO "tenure_diagnostics" VALUES('0663f069c327ca5d76f0b9d0e0',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 65, in chat
    raise tenure.Failure("Closed")
tenure.errors.Failure: Closed
','','tenure.errors.Failure: Closed','tenure.errors.Failure');
INSERT INTO "tenure_diagnostics" VALUES('0663f069c31688a04cd87c3316',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 56, in order
    raise tenure.Failure("Turned down")
tenure.errors.Failure: Turned down
','','tenure.errors.Failure: Turned down','tenure.errors.Failure');
INSERT INTO "tenure_diagnostics" VALUES('0663f069c33515c2ee8f42ab2e',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 98, in export
    ctx.step("stream", stream)
    ~~~~~~~~^^^^^^^^^^^^^^^^^^
  File "context.py", line 284, in step
    return cast("T", self._steps.step(name, fn))
                     ~~~~~~~~~~~~~~~~^^^^^^^^^^
  File "steps.py", line 37, in step
    text = _stored(attempt.observer.call_function("step", name, call), name)
                   ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 81, in call_function
    return call()
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 96, in stream
    raise ConnectionError
ConnectionError
','','ConnectionError','ConnectionError');
INSERT INTO "tenure_diagnostics" VALUES('0663f069c3378153836488d45f',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 98, in export
    ctx.step("stream", stream)
    ~~~~~~~~^^^^^^^^^^^^^^^^^^
  File "context.py", line 284, in step
    return cast("T", self._steps.step(name, fn))
                     ~~~~~~~~~~~~~~~~^^^^^^^^^^
  File "steps.py", line 37, in step
    text = _stored(attempt.observer.call_function("step", name, call), name)
                   ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 81, in call_function
    return call()
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 96, in stream
    raise ConnectionError
ConnectionError
','','ConnectionError','ConnectionError');
INSERT INTO "tenure_diagnostics" VALUES('0663f069c31688a04cd87c3316',2,'Traceback (most recent call last):
  File "undos.py", line 245, in _undo
    self._undo_effect(own_name, lambda key: undo(key, result), again=in_doubt)
    ~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "undos.py", line 268, in _undo_effect
    result = self._call_outside(name, function)
  File "undos.py", line 304, in _call_outside
    return attempt.observer.call_effect(key, functools.partial(attempt.call, function, key))
           ~~~~~~~~~~~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 85, in call_effect
    return call()
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "undos.py", line 245, in <lambda>
    self._undo_effect(own_name, lambda key: undo(key, result), again=in_doubt)
                                            ~~~~^^^^^^^^^^^^^
  File "every_feature.py", line 26, in call
    raise error
TimeoutError
','',NULL,NULL);
INSERT INTO "tenure_diagnostics" VALUES('0663f069c2f70f17257fb7ed14',2,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 45, in stray
    paid = ctx.effect("pay" if STORING and ctx.attempt > 1 else "charge", calls("charge"))
  File "context.py", line 312, in effect
    return cast("T", self._undos.effect(name, fn, verify, idempotent, undo))
                     ~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "undos.py", line 80, in effect
    return self._steps.effect(name, function, verify, idempotent)
           ~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 64, in effect
    with self._journal.using(name, "effect") as record:
         ~~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^
  File "contextlib.py", line 141, in __enter__
    return next(self.gen)
  File "journal.py", line 152, in using
    record = self._earlier(name, stored, kind)
  File "journal.py", line 239, in _earlier
    replay.refuse_to_stray(name, kind)
    ~~~~~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^
  File "replay.py", line 148, in refuse_to_stray
    raise attempt.abort(AttemptOutcome("review", "diverged", message))
tenure._attempt.stops.AttemptStopped: The job was about to begin the effect ''pay'', but has not asked for its earlier effect ''charge''. If that was renamed, give the job `renamed=`. Resuming the run accepts the difference.
','',NULL,NULL);
INSERT INTO "tenure_diagnostics" VALUES('0663f069daa8a1239ea22ffdfc',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_state.py", line 14, in work
    raise ValueError("A fault")
ValueError: A fault
','','ValueError: A fault','ValueError');
INSERT INTO "tenure_diagnostics" VALUES('0663f069daa259af5b85b42248',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_state.py", line 24, in work
    key = ctx.effect("pay", lambda key: 1 / 0 if how == "needs_review" else key)
  File "context.py", line 312, in effect
    return cast("T", self._undos.effect(name, fn, verify, idempotent, undo))
                     ~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "undos.py", line 80, in effect
    return self._steps.effect(name, function, verify, idempotent)
           ~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 68, in effect
    return self._perform(name, function, verify, idempotent, in_doubt)
           ~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 96, in _perform
    return self._applied(name, self._apply(name, function, in_doubt))
                               ~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 107, in _apply
    return self._call_outside(function, name)
           ~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^
  File "steps.py", line 121, in _call_outside
    return observer.call_function("effect", name, lambda: observer.call_effect(key, call))
           ~~~~~~~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "attempt.py", line 81, in call_function
    return call()
  File "steps.py", line 121, in <lambda>
    return observer.call_function("effect", name, lambda: observer.call_effect(key, call))
                                                          ~~~~~~~~~~~~~~~~~~~~^^^^^^^^^^^
  File "attempt.py", line 85, in call_effect
    return call()
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_state.py", line 24, in <lambda>
    key = ctx.effect("pay", lambda key: 1 / 0 if how == "needs_review" else key)
                                        ~~^~~
ZeroDivisionError: division by zero
','','ZeroDivisionError: division by zero','ZeroDivisionError');
INSERT INTO "tenure_diagnostics" VALUES('0663f069daab7c969c7d3ecec5',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 441, in call
    result = function(*args, **kwargs)
  File "every_state.py", line 16, in work
    ctx.sleep(60)
    ~~~~~~~~~^^^^
  File "context.py", line 211, in sleep
    sleep(self._attempt, seconds)
    ~~~~~^^^^^^^^^^^^^^^^^^^^^^^^
  File "context.py", line 470, in sleep
    attempt.check()
    ~~~~~~~~~~~~~^^
  File "attempt.py", line 229, in check
    self.raise_if_due()
    ~~~~~~~~~~~~~~~~~^^
  File "stops.py", line 193, in raise_if_due
    raise self.deliver(stop)
tenure._attempt.stops.AttemptStopped: The run used up its time budget.
','',NULL,NULL);
CREATE TABLE tenure_encryption (
	id BIGINT NOT NULL, 
	in_use TEXT NOT NULL, 
	retired TEXT NOT NULL, 
	retired_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE tenure_events (
	seq INTEGER NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	at BIGINT NOT NULL, 
	kind VARCHAR(32) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	actor VARCHAR(255), 
	note TEXT, 
	detail VARCHAR(32), 
	PRIMARY KEY (seq)
);
INSERT INTO "tenure_events" VALUES(1,'0663f069c2fe130ea44d0f7391',0,1798734077954228,'signalled','pending',NULL,'no',NULL);
INSERT INTO "tenure_events" VALUES(2,'0663f069c31b67d05ca9805505',0,1798734077959693,'message_sent','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(3,'0663f069c31b67d05ca9805505',0,1798734077961210,'message_sent','pending','bo',NULL,NULL);
INSERT INTO "tenure_events" VALUES(4,'0663f069c327ca5d76f0b9d0e0',0,1798734077962736,'message_sent','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(5,'0663f069c327ca5d76f0b9d0e0',0,1798734077963690,'message_sent','pending','bo',NULL,NULL);
INSERT INTO "tenure_events" VALUES(7,'0663f069c22eb8b1e95291e38e',1,1798734078837021,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(8,'0663f069c22eb8b1e95291e38e',1,1798734078892089,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(9,'0663f069c286774dcba0ccd9af',1,1798734078902583,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(10,'0663f069c286774dcba0ccd9af',1,1798734078984191,'waiting','waiting','worker-e59e66ab4374','Waiting for the children of ''children''.',NULL);
INSERT INTO "tenure_events" VALUES(11,'0663f069c2891339dc127f8b17',1,1798734078902583,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(12,'0663f069c2891339dc127f8b17',1,1798734078984191,'waiting','waiting','worker-e59e66ab4374','Waiting until 2046-12-26 16:21:18 UTC (''later'').',NULL);
INSERT INTO "tenure_events" VALUES(13,'0663f069c28388dd23b6938708',1,1798734078902583,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(14,'0663f069c28388dd23b6938708',1,1798734079017306,'waiting','waiting','worker-e59e66ab4374','Waiting for its child ''child''.',NULL);
INSERT INTO "tenure_events" VALUES(15,'0663f069c28b9d2052f4cb6056',1,1798734078969418,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(16,'0663f069c28b9d2052f4cb6056',1,1798734079061186,'waiting','waiting','worker-e59e66ab4374','The job has returned. Waiting for its children to end.',NULL);
INSERT INTO "tenure_events" VALUES(17,'0663f069c2fa900aba867603b5',1,1798734079002746,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(18,'0663f069c2fa900aba867603b5',1,1798734079084383,'waiting','waiting','worker-e59e66ab4374','Waiting for room under max_pending, to start more children of ''parts''.',NULL);
INSERT INTO "tenure_events" VALUES(19,'0663f069c2f70f17257fb7ed14',1,1798734079002746,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(20,'0663f069c2f70f17257fb7ed14',1,1798734079102503,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(21,'0663f069c2fe130ea44d0f7391',1,1798734079002746,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(22,'0663f069c2fe130ea44d0f7391',1,1798734079102503,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''never'' or the end of a child or a message until 2046-12-26 16:21:19 UTC.',NULL);
INSERT INTO "tenure_events" VALUES(23,'0663f069c30ec646fc60877b0d',1,1798734079002746,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(24,'0663f069c30ec646fc60877b0d',1,1798734079102503,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(25,'0663f069c311862db9a742f38a',1,1798734079035587,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(26,'0663f069c311862db9a742f38a',1,1798734079102503,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(27,'0663f069c2f35bb0dbe1752874',1,1798734079002746,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(28,'0663f069c2f35bb0dbe1752874',1,1798734079112916,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(29,'0663f069c314271fe7d094cbb4',1,1798734079068408,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(30,'0663f069c314271fe7d094cbb4',1,1798734079112916,'undoing','pending','worker-e59e66ab4374','It will be failed (failure).',NULL);
INSERT INTO "tenure_events" VALUES(31,'0663f069c31b67d05ca9805505',1,1798734079109633,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(32,'0663f069c31b67d05ca9805505',1,1798734079123576,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(33,'0663f069c327ca5d76f0b9d0e0',1,1798734079109633,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(34,'0663f069c327ca5d76f0b9d0e0',1,1798734079123576,'failed','failed','worker-e59e66ab4374','Closed',NULL);
INSERT INTO "tenure_events" VALUES(35,'0663f069c31688a04cd87c3316',1,1798734079100417,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(36,'0663f069c31688a04cd87c3316',1,1798734079170935,'undoing','pending','worker-e59e66ab4374','It will be failed (failure).',NULL);
INSERT INTO "tenure_events" VALUES(37,'0663f069c330b6e22e5a1b3430',1,1798734079109633,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(38,'0663f069c330b6e22e5a1b3430',1,1798734079170935,'restarted','pending','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(39,'0663f069c33515c2ee8f42ab2e',1,1798734079109633,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(40,'0663f069c33515c2ee8f42ab2e',1,1798734079170935,'retry','pending','worker-e59e66ab4374','The job raised an error. An operator can see it under run 0663f069c33515c2ee8f42ab2e.',NULL);
INSERT INTO "tenure_events" VALUES(41,'0663f069c3378153836488d45f',1,1798734079109633,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(42,'0663f069c3378153836488d45f',1,1798734079170935,'retry','pending','worker-e59e66ab4374','The job raised an error. An operator can see it under run 0663f069c3378153836488d45f.',NULL);
INSERT INTO "tenure_events" VALUES(43,'0663f069c314271fe7d094cbb4',2,1798734079151256,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(44,'0663f069c314271fe7d094cbb4',2,1798734079193622,'failed','failed','worker-e59e66ab4374','Turned down',NULL);
INSERT INTO "tenure_events" VALUES(45,'0663f069d20e7ed776ae3a95e9',1,1798734079182252,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(46,'0663f069d20e7ed776ae3a95e9',1,1798734079204095,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(47,'0663f069d20e7fd776ae3a95e9',1,1798734079182252,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(48,'0663f069d20e7fd776ae3a95e9',1,1798734079204095,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(49,'0663f069d23964e4482785145c',1,1798734079182252,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(50,'0663f069d23964e4482785145c',1,1798734079204095,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(51,'0663f069d2904e3fcfd67e2729',1,1798734079182252,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(52,'0663f069d2904e3fcfd67e2729',1,1798734079204095,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(53,'0663f069c31688a04cd87c3316',2,1798734079182252,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(54,'0663f069c31688a04cd87c3316',2,1798734079211301,'needs_review','needs_review','worker-e59e66ab4374','The undo of ''charge'' may or may not have happened. The run has undos left. Resume it to go on, or fail or cancel it to give them up.',NULL);
INSERT INTO "tenure_events" VALUES(55,'0663f069d3d8f640601d026281',1,1798734079196867,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(56,'0663f069d3d8f640601d026281',1,1798734079220542,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(57,'0663f069c330b6e22e5a1b3430',2,1798734079196867,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(58,'0663f069c330b6e22e5a1b3430',2,1798734079228026,'waiting','waiting','worker-e59e66ab4374','Waiting for a message.',NULL);
INSERT INTO "tenure_events" VALUES(59,'0663f069c3378153836488d45f',2,1798734079196867,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(60,'0663f069c3378153836488d45f',2,1798734079275884,'waiting','waiting','worker-e59e66ab4374','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(61,'0663f069c2f70f17257fb7ed14',1,1798734079300044,'signalled','waiting',NULL,'go',NULL);
INSERT INTO "tenure_events" VALUES(62,'0663f069c2f70f17257fb7ed14',1,1798734079300217,'woken','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(63,'0663f069c2f70f17257fb7ed14',2,1798734079478244,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(64,'0663f069c2f70f17257fb7ed14',2,1798734079487110,'needs_review','needs_review','worker-e59e66ab4374','The job was about to begin the effect ''pay'', but has not asked for its earlier effect ''charge''. If that was renamed, give the job `renamed=`. Resuming the run accepts the difference.',NULL);
INSERT INTO "tenure_events" VALUES(65,'0663f069dab0ffe6b86e963fa2',0,1798734079505543,'cancelled','cancelled','bo','Not needed',NULL);
INSERT INTO "tenure_events" VALUES(66,'0663f069daa8a1239ea22ffdfc',1,1798734079679127,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(67,'0663f069daa8a1239ea22ffdfc',1,1798734079687645,'failed','failed','worker-e59e66ab4374','The job raised an error. An operator can see it under run 0663f069daa8a1239ea22ffdfc.',NULL);
INSERT INTO "tenure_events" VALUES(68,'0663f069daa259af5b85b42248',1,1798734079679127,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(69,'0663f069daa259af5b85b42248',1,1798734079712185,'needs_review','needs_review','worker-e59e66ab4374','The job raised an error. An operator can see it under run 0663f069daa259af5b85b42248. An outside effect may or may not have happened. Someone must check, and resolve it.',NULL);
INSERT INTO "tenure_events" VALUES(70,'0663f069da9ea1ed9374cca146',1,1798734079717939,'cancel_requested','cancel_requested','bo',NULL,NULL);
INSERT INTO "tenure_events" VALUES(71,'0663f069c2fa900aba867603b5',1,1798734080048437,'woken','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(72,'0663f069c2fa900aba867603b5',2,1798734080051301,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(73,'0663f069c2fa900aba867603b5',2,1798734080061191,'waiting','waiting','worker-e59e66ab4374','Waiting for room under max_pending, to start more children of ''parts''.',NULL);
INSERT INTO "tenure_events" VALUES(74,'0663f069daab7c969c7d3ecec5',1,1798734079679127,'started','running','worker-e59e66ab4374',NULL,NULL);
INSERT INTO "tenure_events" VALUES(75,'0663f069daab7c969c7d3ecec5',1,1798734080183503,'timed_out','timed_out','worker-e59e66ab4374','The run used up its time budget.',NULL);
INSERT INTO "tenure_events" VALUES(76,'0663f069d20e7ed776ae3a95e9',1,1798734080197350,'signalled','waiting','bo','go',NULL);
INSERT INTO "tenure_events" VALUES(77,'0663f069d20e7ed776ae3a95e9',1,1798734080197801,'woken','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(78,'0663f069c311862db9a742f38a',1,1798734080425548,'undoing','pending','bo','It will be cancelled (cancelled).',NULL);
CREATE TABLE tenure_failed_evictions (
	lock_name VARCHAR(255) NOT NULL, 
	at BIGINT NOT NULL, 
	cause TEXT NOT NULL, 
	PRIMARY KEY (lock_name)
);
CREATE TABLE tenure_failures (
	run_id VARCHAR(32) NOT NULL, 
	job VARCHAR(255) NOT NULL, 
	kind VARCHAR(255) NOT NULL, 
	at BIGINT NOT NULL, 
	variant VARCHAR(32), 
	PRIMARY KEY (run_id)
);
INSERT INTO "tenure_failures" VALUES('0663f069c327ca5d76f0b9d0e0','chat','tenure.errors.Failure',1798734079123576,'6c157f156f8f9b309e7c5c1b5bc4aa1f');
INSERT INTO "tenure_failures" VALUES('0663f069c314271fe7d094cbb4','order','tenure.errors.Failure',1798734079193622,'1019d0fd7152703c1cf5700ccd18df05');
INSERT INTO "tenure_failures" VALUES('0663f069daa8a1239ea22ffdfc','work','ValueError',1798734079687645,NULL);
INSERT INTO "tenure_failures" VALUES('0663f069daab7c969c7d3ecec5','work','budget',1798734080183503,NULL);
CREATE TABLE tenure_file_chunks (
	file_id VARCHAR(32) NOT NULL, 
	piece VARCHAR(32) NOT NULL, 
	start BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (file_id, piece, start)
);
INSERT INTO "tenure_file_chunks" VALUES('0663f069d669008a65c9bb2962','',0,X'C3A40A');
INSERT INTO "tenure_file_chunks" VALUES('0663f069d68d4b4fa71d8b3ec2','',0,X'C3A40A');
INSERT INTO "tenure_file_chunks" VALUES('812c044644b5614362329f8b3b9e0f8b','0663f069d6adff24c035f62caa',0,X'300A310A');
INSERT INTO "tenure_file_chunks" VALUES('c75e6c7eb053eeacbe6fed15c1282d9a','0663f069d6d7ff4db3711fb2df',0,X'300A310A');
INSERT INTO "tenure_file_chunks" VALUES('812c044644b5614362329f8b3b9e0f8b','0663f069d6f1188aeeb73ca8ac',0,X'320A330A');
CREATE TABLE tenure_file_parts (
	parts_id VARCHAR(32) NOT NULL, 
	start BIGINT NOT NULL, 
	size BIGINT NOT NULL, 
	piece VARCHAR(32) NOT NULL, 
	PRIMARY KEY (parts_id, start)
);
INSERT INTO "tenure_file_parts" VALUES('812c044644b5614362329f8b3b9e0f8b',0,4,'0663f069d6adff24c035f62caa');
INSERT INTO "tenure_file_parts" VALUES('c75e6c7eb053eeacbe6fed15c1282d9a',0,4,'0663f069d6d7ff4db3711fb2df');
INSERT INTO "tenure_file_parts" VALUES('812c044644b5614362329f8b3b9e0f8b',4,4,'0663f069d6f1188aeeb73ca8ac');
CREATE TABLE tenure_files (
	id VARCHAR(32) NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	location TEXT NOT NULL, 
	size BIGINT, 
	closed_at BIGINT, 
	parts_id VARCHAR(32), 
	loop_hash VARCHAR(32), 
	incomplete INTEGER DEFAULT 0 NOT NULL, 
	first_step TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "tenure_files" VALUES('0663f069d669008a65c9bb2962','0663f069c33515c2ee8f42ab2e','whole.txt','database://0663f069d669008a65c9bb2962',3,1798734079238069,NULL,NULL,0,NULL);
INSERT INTO "tenure_files" VALUES('0663f069d68d4b4fa71d8b3ec2','0663f069c3378153836488d45f','whole.txt','database://0663f069d68d4b4fa71d8b3ec2',3,1798734079245659,NULL,NULL,0,NULL);
INSERT INTO "tenure_files" VALUES('89b146a2e022e4c184ea0fc8f7088e88','0663f069c33515c2ee8f42ab2e','parts.txt','database://812c044644b5614362329f8b3b9e0f8b',8,1798734079277937,'812c044644b5614362329f8b3b9e0f8b','f60e791c4733e5d4e8cd2c1d28c20724',0,NULL);
INSERT INTO "tenure_files" VALUES('9de2dab29e9cdf979a9e0d931d447c51','0663f069c3378153836488d45f','parts.txt','database://c75e6c7eb053eeacbe6fed15c1282d9a',NULL,NULL,'c75e6c7eb053eeacbe6fed15c1282d9a','f60e791c4733e5d4e8cd2c1d28c20724',0,NULL);
CREATE TABLE tenure_limit_locks (
	name VARCHAR(255) NOT NULL, 
	starts BIGINT NOT NULL, 
	paused_until BIGINT, 
	expires_at BIGINT, 
	PRIMARY KEY (name)
);
INSERT INTO "tenure_limit_locks" VALUES('backlog:part',0,0,NULL);
INSERT INTO "tenure_limit_locks" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597',0,0,NULL);
INSERT INTO "tenure_limit_locks" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597:22e76cabb5eac9fa74fd8dda4d1d7961',6,2429454079179998,2429454079179998);
CREATE TABLE tenure_limit_starts (
	name VARCHAR(255) NOT NULL, 
	earlier BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (name, earlier)
);
INSERT INTO "tenure_limit_starts" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597:22e76cabb5eac9fa74fd8dda4d1d7961',0,1798734079159887);
INSERT INTO "tenure_limit_starts" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597:22e76cabb5eac9fa74fd8dda4d1d7961',1,1798734079165910);
CREATE TABLE tenure_lines (
	seq INTEGER NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	key_hash VARCHAR(32) NOT NULL, 
	challenger VARCHAR(32), 
	follower VARCHAR(32), 
	latest_due BIGINT, 
	replaces INTEGER DEFAULT 0 NOT NULL, 
	signature TEXT, 
	PRIMARY KEY (seq)
);
INSERT INTO "tenure_lines" VALUES(1,'0663f069c25264e5d464c98618','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,0,NULL);
INSERT INTO "tenure_lines" VALUES(2,'0663f069c271d1f5fd25067401','9541663b8effcdb2c4216a10b2d29e68',NULL,'9541663b8effcdb2c4216a10b2d29e68',NULL,0,'a3b59fee246d74bdc9b8535e4f6ac00d');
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
CREATE TABLE tenure_messages (
	seq INTEGER NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	key_hash VARCHAR(32), 
	value TEXT NOT NULL, 
	actor VARCHAR(255), 
	at BIGINT NOT NULL, 
	for_next_run BIGINT, 
	PRIMARY KEY (seq)
);
INSERT INTO "tenure_messages" VALUES(1,'0663f069c31b67d05ca9805505','908480e9226913406aa1d696d603ec48','"one"',NULL,1798734077959693,NULL);
INSERT INTO "tenure_messages" VALUES(2,'0663f069c31b67d05ca9805505','908480e9226913406aa1d696d603ec48','"tw\u00f6"','bo',1798734077961210,NULL);
INSERT INTO "tenure_messages" VALUES(3,'0663f069c327ca5d76f0b9d0e0','7d0e868180d4d70d9f6d907b614d9937','"one"',NULL,1798734077962736,NULL);
INSERT INTO "tenure_messages" VALUES(4,'0663f069c327ca5d76f0b9d0e0','7d0e868180d4d70d9f6d907b614d9937','"tw\u00f6"','bo',1798734077963690,NULL);
CREATE TABLE tenure_metrics (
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
INSERT INTO "tenure_metrics" VALUES(29978901,'957bb0deb789db3dc2a5edd02f8efbfc','','backlog','',0,21,0);
INSERT INTO "tenure_metrics" VALUES(0,'02488cf348bce7344b0b1b4ff255ada0','settle','run','completed:',1,1,10735);
INSERT INTO "tenure_metrics" VALUES(29978901,'02488cf348bce7344b0b1b4ff255ada0','settle','run','completed:',1,1,10735);
INSERT INTO "tenure_metrics" VALUES(0,'13d3c8bf02aca264e2210544b2b50041','chat','run','failed:failure',0,1,6606);
INSERT INTO "tenure_metrics" VALUES(0,'28f4370cd42598b8ca7d89ac01236fde','spread','stage','parts',1,1,40950);
INSERT INTO "tenure_metrics" VALUES(0,'62326b61aea74fd6a35dfe67945110d1','order','run','failed:failure',1,1,60720);
INSERT INTO "tenure_metrics" VALUES(0,'8d547acb4ebb107befa04a58560a533e','parent','stage','children',1,1,25899);
INSERT INTO "tenure_metrics" VALUES(0,'e5a6acfe13f4875f5fc8d2e496aa1172','limited','run','completed:',1,1,20753);
INSERT INTO "tenure_metrics" VALUES(29978901,'13d3c8bf02aca264e2210544b2b50041','chat','run','failed:failure',0,1,6606);
INSERT INTO "tenure_metrics" VALUES(29978901,'28f4370cd42598b8ca7d89ac01236fde','spread','stage','parts',1,1,40950);
INSERT INTO "tenure_metrics" VALUES(29978901,'62326b61aea74fd6a35dfe67945110d1','order','run','failed:failure',1,1,60720);
INSERT INTO "tenure_metrics" VALUES(29978901,'8d547acb4ebb107befa04a58560a533e','parent','stage','children',1,1,25899);
INSERT INTO "tenure_metrics" VALUES(29978901,'e5a6acfe13f4875f5fc8d2e496aa1172','limited','run','completed:',1,1,20753);
INSERT INTO "tenure_metrics" VALUES(0,'3c2bdcc190903655c1b5f22972c0aad2','export','stage','rows',1,2,68509);
INSERT INTO "tenure_metrics" VALUES(0,'8d4a1a70649763192c0a81fb8843e4d6','export','run','completed:',2,1,115270);
INSERT INTO "tenure_metrics" VALUES(0,'9bc4938b3bd65ef400c463310ef300ed','order','run','needs_review:undo_failed',1,1,57908);
INSERT INTO "tenure_metrics" VALUES(29978901,'3c2bdcc190903655c1b5f22972c0aad2','export','stage','rows',1,2,68509);
INSERT INTO "tenure_metrics" VALUES(29978901,'8d4a1a70649763192c0a81fb8843e4d6','export','run','completed:',2,1,115270);
INSERT INTO "tenure_metrics" VALUES(29978901,'9bc4938b3bd65ef400c463310ef300ed','order','run','needs_review:undo_failed',1,1,57908);
INSERT INTO "tenure_metrics" VALUES(0,'324622621bc06c5d45c44c36436d0564','work','run','cancelled:cancelled',0,1,0);
INSERT INTO "tenure_metrics" VALUES(29978901,'324622621bc06c5d45c44c36436d0564','work','run','cancelled:cancelled',0,1,0);
INSERT INTO "tenure_metrics" VALUES(0,'2bbc9a61dc0218347531a7ade876d4b4','work','run','needs_review:effect_uncertain',1,1,31460);
INSERT INTO "tenure_metrics" VALUES(0,'3b17599a88a116372cb3aeffd4010f03','work','stage','rows',1,2,35165);
INSERT INTO "tenure_metrics" VALUES(0,'4af9851d2ab88663d769aa68cddd936f','work','run','failed:error',0,1,3364);
INSERT INTO "tenure_metrics" VALUES(0,'e80dc103cd9d0ed9255f45d2121f85c8','work','run','completed:',1,1,24052);
INSERT INTO "tenure_metrics" VALUES(0,'fa92c117b2f0dc3434491b8a59adc014','stray','run','needs_review:diverged',1,1,75136);
INSERT INTO "tenure_metrics" VALUES(29978901,'2bbc9a61dc0218347531a7ade876d4b4','work','run','needs_review:effect_uncertain',1,1,31460);
INSERT INTO "tenure_metrics" VALUES(29978901,'3b17599a88a116372cb3aeffd4010f03','work','stage','rows',1,2,35165);
INSERT INTO "tenure_metrics" VALUES(29978901,'4af9851d2ab88663d769aa68cddd936f','work','run','failed:error',0,1,3364);
INSERT INTO "tenure_metrics" VALUES(29978901,'e80dc103cd9d0ed9255f45d2121f85c8','work','run','completed:',1,1,24052);
INSERT INTO "tenure_metrics" VALUES(29978901,'fa92c117b2f0dc3434491b8a59adc014','stray','run','needs_review:diverged',1,1,75136);
INSERT INTO "tenure_metrics" VALUES(0,'f9c5ed782692c19bdfd5473612b20be5','spread','stage','parts',0,1,7112);
INSERT INTO "tenure_metrics" VALUES(29978901,'f9c5ed782692c19bdfd5473612b20be5','spread','stage','parts',0,1,7112);
INSERT INTO "tenure_metrics" VALUES(0,'504d19a68096c320f29fec22bd1d841c','work','run','timed_out:budget',3,1,502435);
INSERT INTO "tenure_metrics" VALUES(29978901,'504d19a68096c320f29fec22bd1d841c','work','run','timed_out:budget',3,1,502435);
CREATE TABLE tenure_output (
	run_id VARCHAR(32) NOT NULL, 
	last_seq BIGINT NOT NULL, 
	first_seq BIGINT NOT NULL, 
	end_byte BIGINT NOT NULL, 
	work VARCHAR(32) NOT NULL, 
	step TEXT, 
	reached BIGINT NOT NULL, 
	withdrawn_by BIGINT, 
	content TEXT NOT NULL, 
	PRIMARY KEY (run_id, last_seq)
);
INSERT INTO "tenure_output" VALUES('0663f069c33515c2ee8f42ab2e',1,1,213,'e8caab07d832bd9ae689b14e1c164610','stream',0,2,'"try 1"');
INSERT INTO "tenure_output" VALUES('0663f069c3378153836488d45f',1,1,213,'e8caab07d832bd9ae689b14e1c164610','stream',0,2,'"try 1"');
INSERT INTO "tenure_output" VALUES('0663f069c330b6e22e5a1b3430',1,1,207,'loose',NULL,1073741824,NULL,'"hello"');
INSERT INTO "tenure_output" VALUES('0663f069c33515c2ee8f42ab2e',2,2,420,'withdrawal',NULL,0,NULL,'[[1,1]]');
INSERT INTO "tenure_output" VALUES('0663f069c3378153836488d45f',2,2,420,'withdrawal',NULL,0,NULL,'[[1,1]]');
INSERT INTO "tenure_output" VALUES('0663f069c33515c2ee8f42ab2e',3,3,633,'e8caab07d832bd9ae689b14e1c164610','stream',0,NULL,'"try 2"');
INSERT INTO "tenure_output" VALUES('0663f069c3378153836488d45f',3,3,633,'e8caab07d832bd9ae689b14e1c164610','stream',0,NULL,'"try 2"');
INSERT INTO "tenure_output" VALUES('0663f069c33515c2ee8f42ab2e',4,4,842,'c18d09a9bd4dd427bcfaa941c210efb9','rows',1073741824,NULL,'[0,1]');
INSERT INTO "tenure_output" VALUES('0663f069c3378153836488d45f',4,4,842,'c18d09a9bd4dd427bcfaa941c210efb9','rows',1073741824,NULL,'[0,1]');
INSERT INTO "tenure_output" VALUES('0663f069c33515c2ee8f42ab2e',5,5,1051,'58f5d342619d1bcafc0d58bf76b687fd','rows',2147483648,NULL,'[2,3]');
CREATE TABLE tenure_pauses (
	queue VARCHAR(255) NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (queue)
);
INSERT INTO "tenure_pauses" VALUES('held',1798734077944226);
INSERT INTO "tenure_pauses" VALUES('mail',1798734080437612);
CREATE TABLE tenure_published_jobs (
	name VARCHAR(255) NOT NULL, 
	worker VARCHAR(32) NOT NULL, 
	job VARCHAR(255) NOT NULL, 
	queue VARCHAR(255) NOT NULL, 
	description TEXT NOT NULL, 
	version VARCHAR(64) NOT NULL, 
	version_since BIGINT NOT NULL, 
	published_at BIGINT NOT NULL, 
	PRIMARY KEY (name, worker)
);
INSERT INTO "tenure_published_jobs" VALUES('work','worker-e59e66ab4374','work','default','{"options": {"name": "work", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{how}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["how", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','74f2ef86af7d6f20fefbc44a20d30447',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('answer','worker-e59e66ab4374','answer','default','{"options": {"name": "answer", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','2f4ac92c0d002b8cb5b7d9e9cd36f4ff',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('parent','worker-e59e66ab4374','parent','default','{"options": {"name": "parent", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{how}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["how", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','3f117376d18f528d641fae92639a2a1e',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('settle','worker-e59e66ab4374','settle','default','{"options": {"name": "settle", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["payment", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "schema": {"anyOf": [{"properties": {"order": {"title": "Order", "type": "integer"}}, "required": ["order"], "title": "Charge", "type": "object"}, {"properties": {"order": {"title": "Order", "type": "integer"}}, "required": ["order"], "title": "Refund", "type": "object"}]}}]]}','529fadbe46b1b5776ff721e68817eb0c',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('pay','worker-e59e66ab4374','pay','default','{"options": {"name": "pay", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "caught"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','2da8adb761e769437d46d74cedceb7dd',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('stray','worker-e59e66ab4374','stray','default','{"options": {"name": "stray", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "diverged"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','cbd0d45b32f920b3fd384dff657a575a',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('order','worker-e59e66ab4374','order','default','{"options": {"name": "order", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{how}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["how", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','279e95e7caddffded6736f762118d095',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('chat','worker-e59e66ab4374','chat','default','{"options": {"name": "chat", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}], ["earlier", {"kind": "POSITIONAL_OR_KEYWORD", "required": false, "exact": true, "types": ["str"]}]]}','be134ae804ea354c739ddd93119f38aa',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('choose','worker-e59e66ab4374','choose','default','{"options": {"name": "choose", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "first"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','f9fa35463f04383ed29f818e0287524f',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('part','worker-e59e66ab4374','part','held','{"options": {"name": "part", "aliases": [], "queue": "held", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": 1, "key": "part {n}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["n", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["int"]}]]}','b88f74643b9c7f9eed51e85461ed9403',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('spread','worker-e59e66ab4374','spread','default','{"options": {"name": "spread", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "room"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','51fcc2524adad62481ceed685f795569',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('export','worker-e59e66ab4374','export','default','{"options": {"name": "export", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','5d86e8dee338410dc5dc0deeb3df3b49',1798734078795331,1798734078795331);
INSERT INTO "tenure_published_jobs" VALUES('limited','worker-e59e66ab4374','limited','default','{"options": {"name": "limited", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}", "partition": "{account}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}], ["account", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["int"]}]]}','52437beedf7601dfebf52de407509d8f',1798734078795331,1798734078795331);
CREATE TABLE tenure_records (
	run_id VARCHAR(32) NOT NULL, 
	name_hash VARCHAR(32) NOT NULL, 
	name TEXT NOT NULL, 
	kind VARCHAR(8) NOT NULL, 
	state VARCHAR(16) NOT NULL, 
	value TEXT, 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	sealed INTEGER DEFAULT 0 NOT NULL, 
	at BIGINT NOT NULL, 
	ordinal BIGINT, 
	source_digest VARCHAR(32), 
	standing VARCHAR(16), 
	try_number INTEGER DEFAULT 0 NOT NULL, 
	undo_role VARCHAR(8), 
	PRIMARY KEY (run_id, name_hash)
);
INSERT INTO "tenure_records" VALUES('0663f069c22eb8b1e95291e38e','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734078868780,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c286774dcba0ccd9af','27232cc9290f5541d55404676a41d60a','children','map','open','{"job":"answer","started":2,"place":null,"exhausted":true,"failed":null,"refusal":null,"stalls":0}',1,0,1798734078953601,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2891339dc127f8b17','a1bde78a2185d734cdd4c7eb4afa014c','later','time','open','2429454078941168',1,0,1798734078958786,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c28388dd23b6938708','23a8ac59db31efb053c4358769c14a3a','child','child','open','{"run":"0663f069d23964e4482785145c","job":"answer","arguments":"0dc891a8442d16ad22c2e888a2021b34"}',1,0,1798734078978143,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c28b9d2052f4cb6056','23a8ac59db31efb053c4358769c14a3a','child','child','open','{"run":"0663f069d2904e3fcfd67e2729","job":"answer","arguments":"c2cd6f743d2672a4950524c2c2e65c04"}',1,0,1798734079000619,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2f35bb0dbe1752874','604c790c87f9c9b7a6794270eb398351','card','effect','not_applied',NULL,1,0,1798734079029828,2147483648,'ccc10008fcd5413a5ef9a313881c516a',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2f70f17257fb7ed14','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798734079062757,2147483648,'68d15c6643a6c6dc1f4ffc0fb5ea364d','disputed',0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c30ec646fc60877b0d','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798734079044527,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c2f35bb0dbe1752874','b499b4c4b4092b004b206d010fa09195','card','effect','raised','{"classes":[["tenure.errors","NotApplied"],["tenure.errors","TenureError"],["builtins","Exception"],["builtins","BaseException"]],"text":"Declined","args":["\"Declined\""],"attributes":{}}',1,0,1798734079045768,3221225472,'ccc10008fcd5413a5ef9a313881c516a',NULL,1,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2fa900aba867603b5','f8db1722983cacb5703e655801ce21f4','parts','map','open','{"job":"part","started":0,"place":null,"exhausted":false,"failed":null,"refusal":null,"stalls":2}',2,0,1798734080059454,1073741824,'11e1f551cbfe91f56c323eceb01f0120',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2fe130ea44d0f7391','64b1d52bf8bd55c2028892d6d5fa4223','early','first','done','{"signal":"no","value":"true"}',1,0,1798734079050447,1073741824,'77f37cb1e5159554313d4dfddfe54d9e',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c311862db9a742f38a','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798734079054148,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c30ec646fc60877b0d','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798734079071655,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c2f70f17257fb7ed14','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079067443,3221225472,'68d15c6643a6c6dc1f4ffc0fb5ea364d',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c311862db9a742f38a','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798734079085525,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c2f35bb0dbe1752874','36a9805d10f769243374fc708543dc84','wallet','effect','done','"wallet"',1,0,1798734079082964,5368709120,'ccc10008fcd5413a5ef9a313881c516a',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2fe130ea44d0f7391','23a8ac59db31efb053c4358769c14a3a','child','child','open','{"run":"0663f069d3d8f640601d026281","job":"answer","arguments":"2e0ea72281f137314612c17599e59017"}',1,0,1798734079077706,2147483648,'77f37cb1e5159554313d4dfddfe54d9e',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c314271fe7d094cbb4','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798734079081466,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c314271fe7d094cbb4','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798734079096437,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c2f35bb0dbe1752874','348d447bc84fbe5f4ff8b8f5e3f375fc','tenure:patch:a patch','patch','done','true',1,0,1798734079089391,6442450944,'ccc10008fcd5413a5ef9a313881c516a','aside',0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c311862db9a742f38a','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079091517,4294967296,'d84ea963471f302cf65766a937a371f5',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c30ec646fc60877b0d','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079092848,4294967296,'d84ea963471f302cf65766a937a371f5',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2fe130ea44d0f7391','0c27c080d190374e3b6c393d54ef3926','late','first','open','2429454079082800',1,0,1798734079095754,3221225472,'77f37cb1e5159554313d4dfddfe54d9e',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c2f35bb0dbe1752874','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079101516,7516192768,'ccc10008fcd5413a5ef9a313881c516a',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c31688a04cd87c3316','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798734079106846,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c31b67d05ca9805505','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079115238,1073741824,'6ad920660f88239b5e523b2379304e04',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c31688a04cd87c3316','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798734079136062,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663f069c314271fe7d094cbb4','ddb6f20b6962f38d562062d47056de9c','tenure:undo:charge','effect','done','"undone: refund"',2,0,1798734079167880,5368709120,'d84ea963471f302cf65766a937a371f5','aside',0,'is_undo');
INSERT INTO "tenure_records" VALUES('0663f069c314271fe7d094cbb4','8ebf775c2467b6a613e9f49448d9a034','tenure:undo:reserve','once','done','null',2,0,1798734079178613,6442450944,'d84ea963471f302cf65766a937a371f5','aside',0,'is_undo');
INSERT INTO "tenure_records" VALUES('0663f069d20e7ed776ae3a95e9','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','done','1',2,0,1798734080388628,2147483648,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069d23964e4482785145c','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079190037,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069d20e7fd776ae3a95e9','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079190762,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c31688a04cd87c3316','ddb6f20b6962f38d562062d47056de9c','tenure:undo:charge','effect','in_doubt',NULL,2,0,1798734079191344,4294967296,'d84ea963471f302cf65766a937a371f5','aside',0,'is_undo');
INSERT INTO "tenure_records" VALUES('0663f069d2904e3fcfd67e2729','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079192714,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c31688a04cd87c3316','df700eda5fa5de1f9cd8bee39551536e','tenure:undo:charge','effect','raised','{"classes":[["builtins","TimeoutError"],["builtins","OSError"],["builtins","Exception"],["builtins","BaseException"]],"text":"","args":[],"attributes":{}}',2,0,1798734079196002,5368709120,'d84ea963471f302cf65766a937a371f5','aside',1,NULL);
INSERT INTO "tenure_records" VALUES('0663f069d3d8f640601d026281','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798734079208344,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c33515c2ee8f42ab2e','f795e4119b28a54ae50156c9dfdea6be','stream','step','done','null',2,0,1798734079222187,1073741824,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c330b6e22e5a1b3430','a2be2797b6d337145542021f76ec5b95','message','message','open','null',2,0,1798734079223456,1073741824,'6ad920660f88239b5e523b2379304e04',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c3378153836488d45f','f795e4119b28a54ae50156c9dfdea6be','stream','step','done','null',2,0,1798734079231746,1073741824,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c33515c2ee8f42ab2e','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',2,0,1798734079278726,4294967296,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c3378153836488d45f','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"4290a836daf3e3e6b270581cb393060250b2a28ccb5e79c8c0af07d36e9517d1"}',2,0,1798734079269668,2147483648,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069c3378153836488d45f','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',2,0,1798734079273752,3221225472,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069da9ea1ed9374cca146','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798734079680919,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069da8f801f902dec48c3','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798734079683283,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069daa259af5b85b42248','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798734079684827,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069daa58f40fe186eafec','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798734079686137,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069da9ea1ed9374cca146','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"77db6006d95f68ee40b97041550fd6d1c469a76c279cd29dde4a3ca284a3f6db"}',1,0,1798734079690516,2147483648,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069da8f801f902dec48c3','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"77db6006d95f68ee40b97041550fd6d1c469a76c279cd29dde4a3ca284a3f6db"}',1,0,1798734079692789,2147483648,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069daa259af5b85b42248','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',1,0,1798734079704675,4294967296,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069daa58f40fe186eafec','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',1,0,1798734079701970,4294967296,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069daa58f40fe186eafec','dec44fd1299c2f5b59b6d605e4262f9a','pay','effect','done','"dfeb7cbd8292fd2fa39eb5b0214ddc29"',1,0,1798734079703386,6442450944,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663f069daa259af5b85b42248','dec44fd1299c2f5b59b6d605e4262f9a','pay','effect','in_doubt',NULL,1,0,1798734079705506,5368709120,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
CREATE TABLE tenure_requests (
	request_key VARCHAR(32) NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	request_args TEXT, 
	sent_at BIGINT, 
	PRIMARY KEY (request_key)
);
INSERT INTO "tenure_requests" VALUES('202fb0afab0f0238c080a963e705edf5','0663f069c31b67d05ca9805505','363ad351fc51ade76a20d678fcd6706c',1798734077961210);
INSERT INTO "tenure_requests" VALUES('ad7a27577a9a5fa1e2b58d0707ba8e4e','0663f069c327ca5d76f0b9d0e0','363ad351fc51ade76a20d678fcd6706c',1798734077963690);
INSERT INTO "tenure_requests" VALUES('e197300045694734af658353966f3687','0663f069c330b6e22e5a1b3430','532178292ebf88c163a6f351b963e51c',1798734077964711);
CREATE TABLE tenure_results (
	run_id VARCHAR(32) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (run_id)
);
INSERT INTO "tenure_results" VALUES('0663f069c27d13909edd255214','{"order":3}	{"kind":"app_2ef271c3:Refund","value":{"order":3},"check":true}');
INSERT INTO "tenure_results" VALUES('0663f069c28b9d2052f4cb6056','"returned"');
INSERT INTO "tenure_results" VALUES('0663f069daa58f40fe186eafec','{"first":1,"key":"dfeb7cbd8292fd2fa39eb5b0214ddc29","rows":4}');
INSERT INTO "tenure_results" VALUES('0663f069d20e7ed776ae3a95e9','1');
CREATE TABLE tenure_revisits (
	seq INTEGER NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	children TEXT, 
	key_hash VARCHAR(32), 
	has_messages BIGINT, 
	PRIMARY KEY (seq)
);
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
	rerun_of VARCHAR(32), 
	resumed_by VARCHAR(32), 
	lineage VARCHAR(32), 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	failures INTEGER DEFAULT 0 NOT NULL, 
	deaths INTEGER DEFAULT 0 NOT NULL, 
	worker VARCHAR(32), 
	started_at BIGINT, 
	attempt_began_at BIGINT, 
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
	keep_shortest BIGINT NOT NULL, 
	purge_at BIGINT, 
	purged INTEGER DEFAULT 0 NOT NULL, 
	fences INTEGER DEFAULT 0 NOT NULL, 
	tags TEXT, 
	start_by BIGINT, 
	if_running VARCHAR(8), 
	has_line BIGINT, 
	waiting VARCHAR(16), 
	parent VARCHAR(32), 
	root VARCHAR(32), 
	children BIGINT, 
	request_args TEXT, 
	output_settled BIGINT, 
	kind VARCHAR(16) DEFAULT 'job' NOT NULL, 
	meta TEXT, 
	ending VARCHAR(16), 
	receives BIGINT, 
	PRIMARY KEY (id), 
	CONSTRAINT tenure_runs_state CHECK (status IN ('pending', 'waiting', 'running', 'cancel_requested', 'needs_review') OR (status IN ('completed', 'failed', 'cancelled', 'timed_out') AND active_key IS NULL))
);
INSERT INTO "tenure_runs" VALUES('0663f069c22eb8b1e95291e38e','answer','default','waiting',-3794748426720322045,0,0,1798734077902225,1798734077902225,NULL,NULL,NULL,'{"name":"waiting"}',NULL,'resume',NULL,0,'waiting','9541663b8effcdb2c4216a10b2d29e68','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734078837021,NULL,46723,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,'["shop:7","\u00e4"]',NULL,NULL,1,'signal',NULL,NULL,NULL,NULL,NULL,'job','{"request":"r-1"}',NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c25264e5d464c98618','settle','default','waiting',-1352591039671833429,0,0,1798734077912037,1798734077912037,NULL,NULL,NULL,'{"payment":{"order":1}}	{"payment":{"kind":"app_2ef271c3:Refund","value":{"order":1},"check":true}}',NULL,'resume',NULL,0,'waiting','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting in line for its key.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,'queue',NULL,'line',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c271d1f5fd25067401','settle','default','waiting',-1352591039671833429,0,0,1798734077916712,1798734077916712,NULL,NULL,NULL,'{"payment":{"order":2}}',NULL,'resume',NULL,0,'waiting','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting in line for its key.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,'follow',NULL,'line',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c27d13909edd255214','settle','default','completed',-1352591039671833429,0,0,1798734077918694,1798734077918694,NULL,NULL,NULL,'{"payment":{"order":3}}	{"payment":{"kind":"app_2ef271c3:Refund","value":{"order":3},"check":true}}',NULL,'resume',NULL,0,'corrected','a9cda1bb708362ea1f17562a5cc78d90',NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734078902583,1798734078902583,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798734078921781,630720000000000,630720000000000,630720000000000,630720000000000,2429454078921781,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c28388dd23b6938708','parent','default','waiting',4739916020701766198,0,0,1798734077920339,1798734077920339,NULL,NULL,NULL,'{"how":"call"}',NULL,'resume',NULL,0,'call','f759d9b221746d6cb724092983a97047','f759d9b221746d6cb724092983a97047',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734078902583,NULL,78140,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for its child ''child''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'children',NULL,NULL,1,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c286774dcba0ccd9af','parent','default','waiting',4739916020701766198,0,0,1798734077921059,1798734077921059,NULL,NULL,NULL,'{"how":"map"}',NULL,'resume',NULL,0,'map','1f6aa08ce7d0c87ac9788f1124e5eb01','1f6aa08ce7d0c87ac9788f1124e5eb01',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734078902583,NULL,64591,0,NULL,3,'children',1,2,NULL,NULL,NULL,NULL,'Waiting for the children of ''children''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'map',NULL,NULL,2,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c2891339dc127f8b17','parent','default','waiting',4739916020701766198,0,0,1798734077921717,1798734077921717,NULL,2429454078941168,NULL,'{"how":"time"}',NULL,'resume',NULL,0,'time','6e5fad24c13c78ac8bffa1fd044ebf8f','6e5fad24c13c78ac8bffa1fd044ebf8f',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734078902583,NULL,65235,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting until 2046-12-26 16:21:18 UTC (''later'').',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'time',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c28b9d2052f4cb6056','parent','default','waiting',4739916020701766198,0,0,1798734077922362,1798734077922362,NULL,NULL,NULL,'{"how":"end"}',NULL,'resume',NULL,0,'end','a7277de877c6719f68acfe5270d22699','a7277de877c6719f68acfe5270d22699',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734078969418,NULL,42389,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The job has returned. Waiting for its children to end.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'end',NULL,NULL,1,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c2e66cc0946f045d4c','part','held','pending',7145564058167249612,0,1,1798734077947815,1798734077947815,NULL,NULL,NULL,'{"n":0}',NULL,'resume',NULL,0,'part 0','2e96f4d8c9eb6654e392275e7f00a29c','2e96f4d8c9eb6654e392275e7f00a29c',NULL,NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c2f35bb0dbe1752874','pay','default','waiting',4132054905045246911,0,0,1798734077948951,1798734077948951,NULL,NULL,NULL,'{}',NULL,'resume',NULL,0,'caught','59aa69c5d6421ea947cb5fc0d423046c','59aa69c5d6421ea947cb5fc0d423046c',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079002746,NULL,101234,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c2f70f17257fb7ed14','stray','default','needs_review',-1949189905175984758,0,0,1798734077949885,1798734077949885,NULL,NULL,NULL,'{}',NULL,'resume',NULL,0,'diverged','fec4a55274050b9e9f2fb6b0944729f3','fec4a55274050b9e9f2fb6b0944729f3',NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-e59e66ab4374',1798734079002746,NULL,75136,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The job was about to begin the effect ''pay'', but has not asked for its earlier effect ''charge''. If that was renamed, give the job `renamed=`. Resuming the run accepts the difference.','diverged',NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c2fa900aba867603b5','spread','default','waiting',2335757182408661107,0,0,1798734077950779,1798734077950779,NULL,1798734082060031,NULL,'{}',NULL,'resume',NULL,0,'room','f7270c87e16935d4abc2e3b56b898bd1','f7270c87e16935d4abc2e3b56b898bd1',NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-e59e66ab4374',1798734079002746,NULL,52684,0,NULL,3,'parts',0,2,NULL,NULL,NULL,NULL,'Waiting for room under max_pending, to start more children of ''parts''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'room',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c2fe130ea44d0f7391','choose','default','waiting',2292639167896807864,0,0,1798734077951677,1798734077951677,NULL,2429454079082800,NULL,'{}',NULL,'resume',NULL,0,'first','48129300af353f318786a975e08bd537','48129300af353f318786a975e08bd537',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079002746,NULL,94264,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''never'' or the end of a child or a message until 2046-12-26 16:21:19 UTC.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'first',NULL,NULL,1,NULL,NULL,'job',NULL,NULL,1);
INSERT INTO "tenure_runs" VALUES('0663f069c30ec646fc60877b0d','order','default','waiting',2639836033715736605,0,0,1798734077955959,1798734077955959,NULL,NULL,NULL,'{"how":"owes undos"}',NULL,'resume',NULL,0,'owes undos','c6004e16a28fa40635f45ae0087e36ae','c6004e16a28fa40635f45ae0087e36ae',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079002746,NULL,93663,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c311862db9a742f38a','order','default','pending',2639836033715736605,0,1,1798734077956651,1798734077956651,NULL,NULL,NULL,'{"how":"undoing"}',NULL,'resume',NULL,0,'undoing','d7df33c39a4c35fab05294d17f60c18a','d7df33c39a4c35fab05294d17f60c18a',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079035587,NULL,56741,1,'bo',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Undoing what it did. Then it is cancelled.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,'cancelled',NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c314271fe7d094cbb4','order','default','failed',2639836033715736605,0,0,1798734077957321,1798734077957321,NULL,NULL,NULL,'{"how":"undone"}',NULL,'resume',NULL,0,'undone','2ac703271290cb7dce881a04a645878f',NULL,NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-e59e66ab4374',1798734079068408,NULL,60720,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Turned down','failure',1798734079193622,630720000000000,630720000000000,630720000000000,630720000000000,2429454079193622,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c31688a04cd87c3316','order','default','needs_review',2639836033715736605,0,0,1798734077957926,1798734077957926,NULL,NULL,NULL,'{"how":"undo failed"}',NULL,'resume',NULL,0,'undo failed','1da55b3d12169955ad0c5a367701942a','1da55b3d12169955ad0c5a367701942a',NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-e59e66ab4374',1798734079100417,NULL,57908,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The undo of ''charge'' may or may not have happened. The run has undos left. Resume it to go on, or fail or cancel it to give them up.','undo_failed',NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,'failed',NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c31b67d05ca9805505','chat','default','waiting',-8739768185412678542,0,0,1798734077959175,1798734077959175,NULL,NULL,NULL,'{"name":"unread"}',NULL,'resume',NULL,0,'unread','908480e9226913406aa1d696d603ec48','908480e9226913406aa1d696d603ec48',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079109633,NULL,6045,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c327ca5d76f0b9d0e0','chat','default','failed',-8739768185412678542,0,0,1798734077962637,1798734077962637,NULL,NULL,NULL,'{"name":"left unread"}',NULL,'resume',NULL,0,'left unread','7d0e868180d4d70d9f6d907b614d9937',NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079109633,NULL,6606,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Closed','failure',1798734079123576,630720000000000,630720000000000,630720000000000,630720000000000,2429454079123576,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c330b6e22e5a1b3430','chat','default','waiting',-8739768185412678542,0,0,1798734077964625,1798734079170935,NULL,NULL,NULL,'{"name":"restarted","earlier":"hello"}',NULL,'resume',NULL,0,'restarted','9eaf0cd5b41d51019c6ae815de438c47','9eaf0cd5b41d51019c6ae815de438c47',NULL,NULL,NULL,NULL,'c75d4c62c22f9a58efce74ebef7f0138',2,0,0,'worker-e59e66ab4374',1798734079109633,NULL,26695,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for a message.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'message',NULL,NULL,NULL,NULL,1,'job',NULL,NULL,1);
INSERT INTO "tenure_runs" VALUES('0663f069c33515c2ee8f42ab2e','export','default','completed',-1306244955597191910,0,0,1798734077965760,1798734079181527,NULL,NULL,NULL,'{"name":"exported"}',NULL,'resume',NULL,0,'exported','6f1dc4e8037700bbaa74395003c0e8cf',NULL,NULL,NULL,NULL,NULL,NULL,2,1,0,'worker-e59e66ab4374',1798734079109633,1798734079196867,115270,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{}',NULL,NULL,1798734079280459,630720000000000,630720000000000,630720000000000,630720000000000,2429454079280459,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c3378153836488d45f','export','default','waiting',-1306244955597191910,0,0,1798734077966387,1798734079182054,NULL,NULL,NULL,'{"name":"exporting"}',NULL,'resume',NULL,0,'exporting','adbb14914881c980c5fc1fa0de95514c','adbb14914881c980c5fc1fa0de95514c',NULL,NULL,NULL,NULL,NULL,2,1,0,'worker-e59e66ab4374',1798734079109633,NULL,121888,0,NULL,4,'rows',2,4,NULL,NULL,NULL,'{}','Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,0,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069c33b23892f819963e7','limited','default','completed',2904974687735696313,0,0,1798734077967306,1798734077967306,NULL,NULL,NULL,'{"name":"pausing","account":1}',NULL,'resume',NULL,0,'pausing','a5952d579ddf45e8ecd6051047ac5be7',NULL,'22e76cabb5eac9fa74fd8dda4d1d7961',NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079159712,1798734079159712,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798734079193273,630720000000000,630720000000000,630720000000000,630720000000000,2429454079193273,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069d20e7ed776ae3a95e9','answer','default','completed',-3794748426720322045,0,0,1798734078946621,1798734078946621,NULL,NULL,NULL,'{"name":"mapped 1"}',NULL,'resume',NULL,0,'mapped 1','34f30cfbac9c0f1bc1cbce8fbebb7923',NULL,NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-e59e66ab4374',1798734079182252,1798734080386271,9532,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798734080390449,630720000000000,630720000000000,630720000000000,630720000000000,2429454080390449,0,0,NULL,NULL,NULL,NULL,NULL,'0663f069c286774dcba0ccd9af','0663f069c286774dcba0ccd9af',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069d20e7fd776ae3a95e9','answer','default','waiting',-3794748426720322045,0,0,1798734078946621,1798734078946621,NULL,NULL,NULL,'{"name":"mapped 2"}',NULL,'resume',NULL,0,'mapped 2','3110bd8d09ed6d54d2cc28d64bbbc9a4','3110bd8d09ed6d54d2cc28d64bbbc9a4',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079182252,NULL,8551,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663f069c286774dcba0ccd9af','0663f069c286774dcba0ccd9af',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069d23964e4482785145c','answer','default','waiting',-3794748426720322045,0,0,1798734078973705,1798734078973705,NULL,NULL,NULL,'{"name":"called"}',NULL,'resume',NULL,0,'called','f39e445fe803e710a4534f4a82c809c9','f39e445fe803e710a4534f4a82c809c9',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079182252,NULL,11530,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663f069c28388dd23b6938708','0663f069c28388dd23b6938708',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069d2904e3fcfd67e2729','answer','default','waiting',-3794748426720322045,0,0,1798734078997343,1798734078997343,NULL,NULL,NULL,'{"name":"unjoined"}',NULL,'resume',NULL,0,'unjoined','1a069e56cdc6a65e58a13d7ddc5e7638','1a069e56cdc6a65e58a13d7ddc5e7638',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079182252,NULL,11700,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663f069c28b9d2052f4cb6056','0663f069c28b9d2052f4cb6056',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069d3d8f640601d026281','answer','default','waiting',-3794748426720322045,0,0,1798734079075922,1798734079075922,NULL,NULL,NULL,'{"name":"rival"}',NULL,'resume',NULL,0,'rival','97b2d5de508760f7929fa2ffd7c99253','97b2d5de508760f7929fa2ffd7c99253',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079196867,NULL,12326,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663f069c2fe130ea44d0f7391','0663f069c2fe130ea44d0f7391',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069da8f801f902dec48c3','work','default','running',-5412358794470590565,0,0,1798734079498061,1798734079498061,NULL,NULL,'ana','{"how":"running"}',NULL,'resume',NULL,0,'running','8f99c181fdf9c5a51113d292a34675a1','8f99c181fdf9c5a51113d292a34675a1',NULL,'570b630815a821603baa0ade39519cca',NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079679127,1798734079679127,NULL,0,NULL,2,'rows',2,4,NULL,NULL,NULL,'{"rows":2}',NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'e22eaeec6dd5b4c41040c1867413ea28',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069da9ea1ed9374cca146','work','default','cancel_requested',-5412358794470590565,0,0,1798734079500267,1798734079500267,NULL,NULL,'ana','{"how":"cancel_requested"}',NULL,'resume',NULL,0,'cancel_requested','218d1ce16a7364514a6ffae37ff06315','218d1ce16a7364514a6ffae37ff06315',NULL,'bd66ea969cfcb96ec69ea718bd57a6a0',NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079679127,1798734079679127,NULL,1,'bo',2,'rows',2,4,NULL,NULL,NULL,'{"rows":2}',NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'f366715a0873a4aa68c3b1d3b480fef0',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069daa259af5b85b42248','work','default','needs_review',-5412358794470590565,0,0,1798734079501155,1798734079501155,NULL,NULL,'ana','{"how":"needs_review"}',NULL,'resume',NULL,0,'needs_review','34f0aa7d086ad886d7ef470df7ec44d1','34f0aa7d086ad886d7ef470df7ec44d1',NULL,'dea931753fec221bf5636f71444e7671',NULL,NULL,NULL,1,1,0,'worker-e59e66ab4374',1798734079679127,NULL,31460,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{"rows":4}','The job raised an error. An operator can see it under run 0663f069daa259af5b85b42248. An outside effect may or may not have happened. Someone must check, and resolve it.','effect_uncertain',NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b7b07c08bc8b33deeef0cb5a8ad401dd',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069daa58f40fe186eafec','work','default','completed',-5412358794470590565,0,0,1798734079501957,1798734079501957,NULL,NULL,'ana','{"how":"completed"}',NULL,'resume',NULL,0,'completed','e92b97b59917e1f738670cfa88dd9020',NULL,NULL,'b8bdcc8ed8d635b93c514a13e883eac8',NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079679127,1798734079679127,24052,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{"rows":4}',NULL,NULL,1798734079708947,630720000000000,630720000000000,630720000000000,630720000000000,2429454079708947,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'abfd3529e3b18755a761ff86deec0b0a',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069daa8a1239ea22ffdfc','work','default','failed',-5412358794470590565,0,0,1798734079502733,1798734079502733,NULL,NULL,'ana','{"how":"failed"}',NULL,'resume',NULL,0,'failed','b51a1acc02b5be0d9285ab5a2b5a881b',NULL,NULL,'6d3ee1bf35df2155d3de43922239bf03',NULL,NULL,NULL,1,1,0,'worker-e59e66ab4374',1798734079679127,NULL,3364,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The job raised an error. An operator can see it under run 0663f069daa8a1239ea22ffdfc.','error',1798734079687645,630720000000000,630720000000000,630720000000000,630720000000000,2429454079687645,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'a0e7f2b8d5ee40308e113cddfc29c995',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069daab7c969c7d3ecec5','work','default','timed_out',-5412358794470590565,0,0,1798734079503477,1798734079503477,NULL,NULL,'ana','{"how":"timed_out"}',NULL,'resume',500000,0,'timed_out','26fe9fbdb4b767a5d2954336970e2e97',NULL,NULL,'f08d7141cc5d08525d354802ee812742',NULL,NULL,NULL,1,0,0,'worker-e59e66ab4374',1798734079679127,NULL,502435,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The run used up its time budget.','budget',1798734080183503,630720000000000,630720000000000,630720000000000,630720000000000,2429454080183503,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'4d9b107d944a4f772c4a4f5d13ca9082',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069dab0ffe6b86e963fa2','work','default','cancelled',-5412358794470590565,0,0,1798734079504896,1798734139504896,NULL,NULL,'ana','{"how":"cancelled"}',NULL,'resume',NULL,0,'cancelled','7974da7bb5129afb0ade986761129db0',NULL,NULL,'d5f4f80af64d2896117e1807558b9234',NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,1,'bo',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Cancelled. What the run had committed stays.','cancelled',1798734079505543,630720000000000,630720000000000,630720000000000,630720000000000,2429454079505543,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'234b1e55bd242433f07f3c6bae04d195',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069e8e5693691407c2f2a','limited','default','pending',2904974687735696313,0,1,1798734080435817,1798734080435817,NULL,NULL,NULL,'{"name":"held back","account":1}',NULL,'resume',NULL,0,'held back','65efaf722a586d37b1a61e732d9a4c88','65efaf722a586d37b1a61e732d9a4c88','22e76cabb5eac9fa74fd8dda4d1d7961',NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663f069e8e8b21106cd5731c8','work','default','pending',-5412358794470590565,0,1,1798734080436685,1798734080436685,NULL,NULL,'ana','{"how":"pending"}',NULL,'resume',NULL,0,'pending','635d0889b3ea532e4c7be88b24842bb7','635d0889b3ea532e4c7be88b24842bb7',NULL,'f425619d29a527afb69469fbede2abf3',NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'7d566307b9fe34e4aa3aba2f2e5ed2a6',NULL,'job',NULL,NULL,NULL);
CREATE TABLE tenure_schedules (
	id VARCHAR(255) NOT NULL, 
	job VARCHAR(255) NOT NULL, 
	expression TEXT NOT NULL, 
	timezone VARCHAR(255) NOT NULL, 
	since BIGINT NOT NULL, 
	last_tick BIGINT, 
	next_tick BIGINT, 
	last_run VARCHAR(32), 
	skipped BIGINT NOT NULL, 
	last_skipped BIGINT, 
	skip_reason TEXT, 
	failed_before INTEGER DEFAULT 0 NOT NULL, 
	unpaused_at BIGINT, 
	changed_by VARCHAR(255), 
	source VARCHAR(16) NOT NULL, 
	owner VARCHAR(255), 
	queue VARCHAR(255), 
	args TEXT, 
	meta TEXT, 
	options TEXT, 
	revision VARCHAR(32), 
	in_force INTEGER DEFAULT 0 NOT NULL, 
	broken INTEGER DEFAULT 0 NOT NULL, 
	PRIMARY KEY (id, source)
);
INSERT INTO "tenure_schedules" VALUES('yearly','answer','@yearly','UTC',1798734077939485,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,'stored','ana',NULL,'{"name":"tick"}',NULL,'{"owner": "ana"}','0663f069c2c18e0dc186331a86',1,0);
CREATE TABLE tenure_signals (
	run_id VARCHAR(32) NOT NULL, 
	name_hash VARCHAR(32) NOT NULL, 
	value TEXT, 
	at BIGINT, 
	received BIGINT, 
	PRIMARY KEY (run_id, name_hash)
);
INSERT INTO "tenure_signals" VALUES('0663f069c2fe130ea44d0f7391','ad1de89d3780eddaa1e22c9acedabd1a','true',1798734077954228,1);
INSERT INTO "tenure_signals" VALUES('0663f069c2f70f17257fb7ed14','b75761f9fcd2e1e557ca5ae60ba28818','true',1798734079300044,NULL);
INSERT INTO "tenure_signals" VALUES('0663f069d20e7ed776ae3a95e9','b75761f9fcd2e1e557ca5ae60ba28818','1',1798734080197350,NULL);
CREATE TABLE tenure_slow_replays (
	run_id VARCHAR(32) NOT NULL, 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	took BIGINT NOT NULL, 
	PRIMARY KEY (run_id)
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
INSERT INTO "tenure_stages" VALUES(1,'0663f069c286774dcba0ccd9af',1,'children',1798734078935394,1798734078961293);
INSERT INTO "tenure_stages" VALUES(2,'0663f069c2fa900aba867603b5',1,'parts',1798734079006412,1798734079047361);
INSERT INTO "tenure_stages" VALUES(3,'0663f069c3378153836488d45f',2,'rows',1798734079246524,1798734079274579);
INSERT INTO "tenure_stages" VALUES(4,'0663f069c33515c2ee8f42ab2e',2,'rows',1798734079238879,1798734079279333);
INSERT INTO "tenure_stages" VALUES(5,'0663f069daa58f40fe186eafec',1,'rows',1798734079686786,1798734079702399);
INSERT INTO "tenure_stages" VALUES(6,'0663f069daa259af5b85b42248',1,'rows',1798734079685583,1798734079705135);
INSERT INTO "tenure_stages" VALUES(7,'0663f069c2fa900aba867603b5',2,'parts',1798734080053011,1798734080060123);
CREATE TABLE tenure_tags (
	tag VARCHAR(255) NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	PRIMARY KEY (tag, run_id)
);
INSERT INTO "tenure_tags" VALUES('shop:7','0663f069c22eb8b1e95291e38e');
INSERT INTO "tenure_tags" VALUES('ä','0663f069c22eb8b1e95291e38e');
CREATE TABLE tenure_tokens (
	token_hash VARCHAR(64) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	operator INTEGER DEFAULT 0 NOT NULL, 
	created_at BIGINT NOT NULL, 
	PRIMARY KEY (token_hash)
);
CREATE TABLE tenure_version (version_num VARCHAR(32) NOT NULL, CONSTRAINT tenure_version_pkc PRIMARY KEY (version_num));
INSERT INTO "tenure_version" VALUES('0003');
CREATE TABLE tenure_waits (
	run_id VARCHAR(32) NOT NULL, 
	waits TEXT, 
	end_status VARCHAR(16), 
	end_event VARCHAR(32), 
	end_reason VARCHAR(32), 
	end_message TEXT, 
	note TEXT, 
	PRIMARY KEY (run_id)
);
INSERT INTO "tenure_waits" VALUES('0663f069c22eb8b1e95291e38e','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c286774dcba0ccd9af','[{"kind":"map","name":"children","until":null,"tolerate":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c2891339dc127f8b17','[{"kind":"time","name":"later","until":2429454078941168}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c28388dd23b6938708','[{"kind":"children","name":"child","until":null,"children":["0663f069d23964e4482785145c"],"unwatched":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c28b9d2052f4cb6056',NULL,'completed','completed',NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c2fe130ea44d0f7391','[{"kind":"first","name":"late","until":2429454079082800,"signals":["never"],"signals_seen":1,"children":["0663f069d3d8f640601d026281"],"message":true}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c30ec646fc60877b0d','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c2f35bb0dbe1752874','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c31b67d05ca9805505','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069d20e7fd776ae3a95e9','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069d23964e4482785145c','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069d2904e3fcfd67e2729','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c31688a04cd87c3316',NULL,'failed','failed','failure','Turned down',NULL);
INSERT INTO "tenure_waits" VALUES('0663f069d3d8f640601d026281','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c330b6e22e5a1b3430','[{"kind":"message","name":"message","until":null}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c3378153836488d45f','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c2fa900aba867603b5','[{"kind":"room","name":"parts","until":1798734082060031}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663f069c311862db9a742f38a',NULL,'cancelled','cancelled','cancelled','Cancelled. What had an undo was undone, and the rest stays.',NULL);
CREATE TABLE tenure_workers (
	id VARCHAR(32) NOT NULL, 
	host VARCHAR(255) NOT NULL, 
	pid BIGINT NOT NULL, 
	jobs TEXT NOT NULL, 
	queues TEXT NOT NULL, 
	lease BIGINT NOT NULL, 
	registered_at BIGINT NOT NULL, 
	beat_at BIGINT NOT NULL, 
	draining INTEGER DEFAULT 0 NOT NULL, 
	node VARCHAR(255), 
	fault TEXT, 
	limits TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "tenure_workers" VALUES('worker-e59e66ab4374','host',24299,'{"work": {"name": "work"}, "answer": {"name": "answer"}, "parent": {"name": "parent"}, "settle": {"name": "settle"}, "pay": {"name": "pay"}, "stray": {"name": "stray"}, "order": {"name": "order"}, "chat": {"name": "chat"}, "choose": {"name": "choose"}, "part": {"name": "part"}, "spread": {"name": "spread"}, "export": {"name": "export"}, "limited": {"name": "limited"}}','[]',30000000,1798734078817421,1798734078817421,0,NULL,NULL,'[{"name": "account", "rate": [100, 3600], "concurrency": 1, "per": "{account}", "own": false, "jobs": ["limited"]}]');
CREATE INDEX tenure_runs_ready ON tenure_runs (ready, lane, rank, due_at, id) WHERE ready = 1;
CREATE INDEX tenure_runs_status ON tenure_runs (status, job, due_at);
CREATE UNIQUE INDEX tenure_runs_active_key ON tenure_runs (active_key) WHERE active_key IS NOT NULL;
CREATE UNIQUE INDEX tenure_runs_request_key ON tenure_runs (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX tenure_runs_wake_at ON tenure_runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX tenure_runs_purge_at ON tenure_runs (purge_at) WHERE purge_at IS NOT NULL;
CREATE INDEX tenure_runs_owner ON tenure_runs (owner, id) WHERE owner IS NOT NULL;
CREATE INDEX tenure_runs_key_hash ON tenure_runs (key_hash, id) WHERE key_hash IS NOT NULL;
CREATE INDEX tenure_runs_outcome ON tenure_runs (job, queue, reason, id) WHERE finished_at IS NOT NULL;
CREATE INDEX tenure_runs_rerun_of ON tenure_runs (rerun_of) WHERE rerun_of IS NOT NULL;
CREATE INDEX tenure_runs_parent ON tenure_runs (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX tenure_runs_turns ON tenure_runs (ready, lane, rank, partition_key, due_at, id) WHERE ready = 1 AND partition_key IS NOT NULL;
CREATE INDEX tenure_events_run ON tenure_events (run_id);
CREATE INDEX tenure_stages_run ON tenure_stages (run_id);
CREATE INDEX tenure_files_run ON tenure_files (run_id);
CREATE INDEX tenure_schedules_due ON tenure_schedules (job, next_tick);
CREATE INDEX tenure_schedules_owner ON tenure_schedules (owner, id) WHERE owner IS NOT NULL;
CREATE INDEX tenure_schedules_source ON tenure_schedules (source, id);
CREATE INDEX tenure_locks_at ON tenure_locks (at);
CREATE INDEX tenure_failures_group ON tenure_failures (job, kind, at, run_id);
CREATE INDEX tenure_failures_variant ON tenure_failures (job, kind, variant, at, run_id) WHERE variant IS NOT NULL;
CREATE INDEX tenure_tags_run ON tenure_tags (run_id);
CREATE INDEX tenure_lines_key ON tenure_lines (key_hash, seq);
CREATE INDEX tenure_lines_challenger ON tenure_lines (challenger, seq) WHERE challenger IS NOT NULL;
CREATE INDEX tenure_lines_follower ON tenure_lines (follower, seq) WHERE follower IS NOT NULL;
CREATE INDEX tenure_lines_run ON tenure_lines (run_id);
CREATE INDEX tenure_requests_run ON tenure_requests (run_id, sent_at);
CREATE INDEX tenure_children_position ON tenure_children (parent, name_hash, position);
CREATE INDEX tenure_children_state ON tenure_children (parent, state, name_hash, position);
CREATE INDEX tenure_revisits_key ON tenure_revisits (key_hash, seq);
CREATE INDEX tenure_messages_run ON tenure_messages (run_id, seq);
CREATE INDEX tenure_messages_key ON tenure_messages (key_hash, seq);
CREATE INDEX tenure_records_order ON tenure_records (run_id, ordinal);
CREATE INDEX tenure_records_undo ON tenure_records (run_id, undo_role, ordinal) WHERE undo_role IS NOT NULL;
CREATE INDEX tenure_limit_locks_expires ON tenure_limit_locks (expires_at) WHERE expires_at IS NOT NULL;
COMMIT;
