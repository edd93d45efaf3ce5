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
INSERT INTO "tenure_children" VALUES('0663ed790d55a7d025cf91aa1d','0663ed77ed52096788f0a67da2','27232cc9290f5541d55404676a41d60a',0,'completed',0,'55dc1c6e7f042976c711925b5c9734bb',NULL);
INSERT INTO "tenure_children" VALUES('0663ed790d55a8d025cf91aa1d','0663ed77ed52096788f0a67da2','27232cc9290f5541d55404676a41d60a',1,'live',0,'5f7edd6efd7872b5a5f986362734db06',NULL);
INSERT INTO "tenure_children" VALUES('0663ed790d6ac4953d80cba4d0','0663ed77ec22e906093be01691','23a8ac59db31efb053c4358769c14a3a',0,'live',0,NULL,NULL);
INSERT INTO "tenure_children" VALUES('0663ed79116613c6fe8a612e70','0663ed77ee25ec35e6f4349de3','23a8ac59db31efb053c4358769c14a3a',0,'live',0,NULL,NULL);
INSERT INTO "tenure_children" VALUES('0663ed792a91dd00dbd9ce0368','0663ed780001bd2d6619040d09','23a8ac59db31efb053c4358769c14a3a',0,'live',0,NULL,NULL);
CREATE TABLE tenure_diagnostics (
	run_id VARCHAR(32) NOT NULL, 
	attempt BIGINT NOT NULL, 
	trace TEXT NOT NULL, 
	log TEXT NOT NULL, 
	cause TEXT, 
	error_type VARCHAR(255), 
	PRIMARY KEY (run_id, attempt)
);
INSERT INTO "tenure_diagnostics" VALUES('0663ed7803e89b17fa9d5214ea',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 56, in order
    raise tenure.Failure("Turned down")
tenure.errors.Failure: Turned down
','','tenure.errors.Failure: Turned down','tenure.errors.Failure');
INSERT INTO "tenure_diagnostics" VALUES('0663ed7804626c3f03301980ee',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 56, in order
    raise tenure.Failure("Turned down")
tenure.errors.Failure: Turned down
','','tenure.errors.Failure: Turned down','tenure.errors.Failure');
INSERT INTO "tenure_diagnostics" VALUES('0663ed7804626c3f03301980ee',2,'Traceback (most recent call last):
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
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "undos.py", line 245, in <lambda>
    self._undo_effect(own_name, lambda key: undo(key, result), again=in_doubt)
                                            ~~~~^^^^^^^^^^^^^
  File "every_feature.py", line 26, in call
    raise error
TimeoutError
','',NULL,NULL);
INSERT INTO "tenure_diagnostics" VALUES('0663ed7807a7ecc6c665319a8e',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 65, in chat
    raise tenure.Failure("Closed")
tenure.errors.Failure: Closed
','','tenure.errors.Failure: Closed','tenure.errors.Failure');
INSERT INTO "tenure_diagnostics" VALUES('0663ed7809a2aeeef73f796c19',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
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
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 96, in stream
    raise ConnectionError
ConnectionError
','','ConnectionError','ConnectionError');
INSERT INTO "tenure_diagnostics" VALUES('0663ed7809e0087187c2e64a21',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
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
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "every_feature.py", line 96, in stream
    raise ConnectionError
ConnectionError
','','ConnectionError','ConnectionError');
INSERT INTO "tenure_diagnostics" VALUES('0663ed77fef26144f6751407f1',2,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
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
INSERT INTO "tenure_diagnostics" VALUES('0663ed799a1a6dc15ac922fae8',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "every_state.py", line 14, in work
    raise ValueError("A fault")
ValueError: A fault
','','ValueError: A fault','ValueError');
INSERT INTO "tenure_diagnostics" VALUES('0663ed799aeb7e75c3ed364fd6',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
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
  File "attempt.py", line 227, in check
    self.raise_if_due()
    ~~~~~~~~~~~~~~~~~^^
  File "stops.py", line 193, in raise_if_due
    raise self.deliver(stop)
tenure._attempt.stops.AttemptStopped: The run used up its time budget.
','',NULL,NULL);
INSERT INTO "tenure_diagnostics" VALUES('0663ed79998ecb763dca2a5815',1,'Traceback (most recent call last):
  File "execute.py", line 146, in execute
    outcome = _call(attempt, context, sync_context)
  File "execute.py", line 181, in _call
    value = attempt.call(job.function, context, *args, **kwargs)
  File "attempt.py", line 439, in call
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
  File "attempt.py", line 439, in call
    result = function(*args, **kwargs)
  File "every_state.py", line 24, in <lambda>
    key = ctx.effect("pay", lambda key: 1 / 0 if how == "needs_review" else key)
                                        ~~^~~
ZeroDivisionError: division by zero
','','ZeroDivisionError: division by zero','ZeroDivisionError');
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
INSERT INTO "tenure_events" VALUES(1,'0663ed780001bd2d6619040d09',0,1798721432089304,'signalled','pending',NULL,'no',NULL);
INSERT INTO "tenure_events" VALUES(2,'0663ed7804e4ad4adf6de74919',0,1798721432270168,'message_sent','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(3,'0663ed7804e4ad4adf6de74919',0,1798721432381311,'message_sent','pending','bo',NULL,NULL);
INSERT INTO "tenure_events" VALUES(4,'0663ed7807a7ecc6c665319a8e',0,1798721432431442,'message_sent','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(5,'0663ed7807a7ecc6c665319a8e',0,1798721432487148,'message_sent','pending','bo',NULL,NULL);
INSERT INTO "tenure_events" VALUES(7,'0663ed77e1e4af4fa4fcb8e930',1,1798721448035419,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(8,'0663ed77e1e4af4fa4fcb8e930',1,1798721448533256,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(9,'0663ed77edae56c5dcd2742901',1,1798721449049886,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(10,'0663ed77edae56c5dcd2742901',1,1798721450048740,'waiting','waiting','worker-cb5b181d962f','Waiting until 2046-12-26 12:50:49 UTC (''later'').',NULL);
INSERT INTO "tenure_events" VALUES(11,'0663ed77ec22e906093be01691',1,1798721449049886,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(12,'0663ed77ec22e906093be01691',1,1798721450867837,'waiting','waiting','worker-cb5b181d962f','Waiting for its child ''child''.',NULL);
INSERT INTO "tenure_events" VALUES(13,'0663ed77ed52096788f0a67da2',1,1798721449049886,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(14,'0663ed77ed52096788f0a67da2',1,1798721450867837,'waiting','waiting','worker-cb5b181d962f','Waiting for the children of ''children''.',NULL);
INSERT INTO "tenure_events" VALUES(15,'0663ed77ee25ec35e6f4349de3',1,1798721449808245,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(16,'0663ed77ee25ec35e6f4349de3',1,1798721450867837,'waiting','waiting','worker-cb5b181d962f','The job has returned. Waiting for its children to end.',NULL);
INSERT INTO "tenure_events" VALUES(17,'0663ed77fef26144f6751407f1',1,1798721450465066,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(18,'0663ed77fef26144f6751407f1',1,1798721451982702,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(19,'0663ed77fe622f397d224257cf',1,1798721450465066,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(20,'0663ed77fe622f397d224257cf',1,1798721452355950,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(21,'0663ed77ffa43b4d974f9af413',1,1798721450465066,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(22,'0663ed77ffa43b4d974f9af413',1,1798721452355950,'waiting','waiting','worker-cb5b181d962f','Waiting for room under max_pending, to start more children of ''parts''.',NULL);
INSERT INTO "tenure_events" VALUES(23,'0663ed780001bd2d6619040d09',1,1798721450465066,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(24,'0663ed780001bd2d6619040d09',1,1798721452355950,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''never'' or the end of a child or a message until 2046-12-26 12:50:51 UTC.',NULL);
INSERT INTO "tenure_events" VALUES(25,'0663ed7803217ccb15cb94481e',1,1798721450465066,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(26,'0663ed7803217ccb15cb94481e',1,1798721452355950,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(27,'0663ed7803666d90e488e3b282',1,1798721451557671,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(28,'0663ed7803666d90e488e3b282',1,1798721452355950,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(29,'0663ed77ffa43b4d974f9af413',1,1798721452886589,'woken','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(30,'0663ed7803e89b17fa9d5214ea',1,1798721452162325,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(31,'0663ed7803e89b17fa9d5214ea',1,1798721453726135,'undoing','pending','worker-cb5b181d962f','It will be failed (failure).',NULL);
INSERT INTO "tenure_events" VALUES(32,'0663ed7804626c3f03301980ee',1,1798721452162325,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(33,'0663ed7804626c3f03301980ee',1,1798721453726135,'undoing','pending','worker-cb5b181d962f','It will be failed (failure).',NULL);
INSERT INTO "tenure_events" VALUES(34,'0663ed7804e4ad4adf6de74919',1,1798721452162325,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(35,'0663ed7804e4ad4adf6de74919',1,1798721453726135,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(36,'0663ed7804626c3f03301980ee',2,1798721454005981,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(37,'0663ed7804626c3f03301980ee',2,1798721454971153,'needs_review','needs_review','worker-cb5b181d962f','The undo of ''charge'' may or may not have happened. The run has undos left. Resume it to go on, or fail or cancel it to give them up.',NULL);
INSERT INTO "tenure_events" VALUES(38,'0663ed7807a7ecc6c665319a8e',1,1798721453092493,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(39,'0663ed7807a7ecc6c665319a8e',1,1798721454971153,'failed','failed','worker-cb5b181d962f','Closed',NULL);
INSERT INTO "tenure_events" VALUES(40,'0663ed780918f83348ef730dc6',1,1798721453092493,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(41,'0663ed780918f83348ef730dc6',1,1798721454971153,'restarted','pending','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(42,'0663ed7809a2aeeef73f796c19',1,1798721453092493,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(43,'0663ed7809a2aeeef73f796c19',1,1798721454971153,'retry','pending','worker-cb5b181d962f','The job raised an error. An operator can see it under run 0663ed7809a2aeeef73f796c19.',NULL);
INSERT INTO "tenure_events" VALUES(44,'0663ed7809e0087187c2e64a21',1,1798721453092493,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(45,'0663ed7809e0087187c2e64a21',1,1798721454971153,'retry','pending','worker-cb5b181d962f','The job raised an error. An operator can see it under run 0663ed7809e0087187c2e64a21.',NULL);
INSERT INTO "tenure_events" VALUES(46,'0663ed77ffa43b4d974f9af413',2,1798721454005981,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(47,'0663ed77ffa43b4d974f9af413',2,1798721455606418,'waiting','waiting','worker-cb5b181d962f','Waiting for room under max_pending, to start more children of ''parts''.',NULL);
INSERT INTO "tenure_events" VALUES(48,'0663ed7803e89b17fa9d5214ea',2,1798721454005981,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(49,'0663ed7803e89b17fa9d5214ea',2,1798721455606418,'failed','failed','worker-cb5b181d962f','Turned down',NULL);
INSERT INTO "tenure_events" VALUES(50,'0663ed790d55a7d025cf91aa1d',1,1798721455517959,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(51,'0663ed790d55a7d025cf91aa1d',1,1798721455931426,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(52,'0663ed790d55a8d025cf91aa1d',1,1798721455517959,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(53,'0663ed790d55a8d025cf91aa1d',1,1798721455931426,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(54,'0663ed790d6ac4953d80cba4d0',1,1798721455517959,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(55,'0663ed790d6ac4953d80cba4d0',1,1798721455931426,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(56,'0663ed79116613c6fe8a612e70',1,1798721455517959,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(57,'0663ed79116613c6fe8a612e70',1,1798721455931426,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(58,'0663ed792a91dd00dbd9ce0368',1,1798721455517959,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(59,'0663ed792a91dd00dbd9ce0368',1,1798721455931426,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(60,'0663ed780918f83348ef730dc6',2,1798721455517959,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(61,'0663ed780918f83348ef730dc6',2,1798721456031611,'waiting','waiting','worker-cb5b181d962f','Waiting for a message.',NULL);
INSERT INTO "tenure_events" VALUES(62,'0663ed77ffa43b4d974f9af413',2,1798721456813942,'woken','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(63,'0663ed7809e0087187c2e64a21',2,1798721455720858,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(64,'0663ed7809e0087187c2e64a21',2,1798721456835504,'waiting','waiting','worker-cb5b181d962f','Waiting for the signal ''go''.',NULL);
INSERT INTO "tenure_events" VALUES(65,'0663ed77ffa43b4d974f9af413',3,1798721456866962,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(66,'0663ed77ffa43b4d974f9af413',3,1798721457125414,'waiting','waiting','worker-cb5b181d962f','Waiting for room under max_pending, to start more children of ''parts''.',NULL);
INSERT INTO "tenure_events" VALUES(67,'0663ed77fef26144f6751407f1',1,1798721457845301,'signalled','waiting',NULL,'go',NULL);
INSERT INTO "tenure_events" VALUES(68,'0663ed77fef26144f6751407f1',1,1798721457846520,'woken','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(69,'0663ed77fef26144f6751407f1',2,1798721458350888,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(70,'0663ed77fef26144f6751407f1',2,1798721458587706,'needs_review','needs_review','worker-cb5b181d962f','The job was about to begin the effect ''pay'', but has not asked for its earlier effect ''charge''. If that was renamed, give the job `renamed=`. Resuming the run accepts the difference.',NULL);
INSERT INTO "tenure_events" VALUES(71,'0663ed799bb01146d198af6898',0,1798721459091822,'cancelled','cancelled','bo','Not needed',NULL);
INSERT INTO "tenure_events" VALUES(72,'0663ed799a1a6dc15ac922fae8',1,1798721458917554,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(73,'0663ed799a1a6dc15ac922fae8',1,1798721459363426,'failed','failed','worker-cb5b181d962f','The job raised an error. An operator can see it under run 0663ed799a1a6dc15ac922fae8.',NULL);
INSERT INTO "tenure_events" VALUES(74,'0663ed7998fe18df971b17017c',1,1798721459410798,'cancel_requested','cancel_requested','bo',NULL,NULL);
INSERT INTO "tenure_events" VALUES(75,'0663ed799aeb7e75c3ed364fd6',1,1798721458917554,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(76,'0663ed799aeb7e75c3ed364fd6',1,1798721459560443,'timed_out','timed_out','worker-cb5b181d962f','The run used up its time budget.',NULL);
INSERT INTO "tenure_events" VALUES(77,'0663ed79998ecb763dca2a5815',1,1798721458917554,'started','running','worker-cb5b181d962f',NULL,NULL);
INSERT INTO "tenure_events" VALUES(78,'0663ed79998ecb763dca2a5815',1,1798721459745409,'needs_review','needs_review','worker-cb5b181d962f','The job raised an error. An operator can see it under run 0663ed79998ecb763dca2a5815. An outside effect may or may not have happened. Someone must check, and resolve it.',NULL);
INSERT INTO "tenure_events" VALUES(79,'0663ed790d55a7d025cf91aa1d',1,1798721459931444,'signalled','waiting','bo','go',NULL);
INSERT INTO "tenure_events" VALUES(80,'0663ed790d55a7d025cf91aa1d',1,1798721459947715,'woken','pending',NULL,NULL,NULL);
INSERT INTO "tenure_events" VALUES(81,'0663ed7803666d90e488e3b282',1,1798721460800621,'undoing','pending','bo','It will be cancelled (cancelled).',NULL);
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
INSERT INTO "tenure_failures" VALUES('0663ed7807a7ecc6c665319a8e','chat','tenure.errors.Failure',1798721454971153,'6c157f156f8f9b309e7c5c1b5bc4aa1f');
INSERT INTO "tenure_failures" VALUES('0663ed7803e89b17fa9d5214ea','order','tenure.errors.Failure',1798721455606418,'1019d0fd7152703c1cf5700ccd18df05');
INSERT INTO "tenure_failures" VALUES('0663ed799a1a6dc15ac922fae8','work','ValueError',1798721459363426,NULL);
INSERT INTO "tenure_failures" VALUES('0663ed799aeb7e75c3ed364fd6','work','budget',1798721459560443,NULL);
CREATE TABLE tenure_file_chunks (
	file_id VARCHAR(32) NOT NULL, 
	piece VARCHAR(32) NOT NULL, 
	start BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (file_id, piece, start)
);
INSERT INTO "tenure_file_chunks" VALUES('0663ed797010d2ba7ea267c0f7','',0,X'C3A40A');
INSERT INTO "tenure_file_chunks" VALUES('0663ed79716b2985698fb1c209','',0,X'C3A40A');
INSERT INTO "tenure_file_chunks" VALUES('efbc3419aff74c705ca451ba192f6d8d','0663ed79758a0895f2f4e8959f',0,X'300A310A');
INSERT INTO "tenure_file_chunks" VALUES('38458d2bed9ec8393eb9d33f8fa6038e','0663ed79771f1b5e091cf14525',0,X'300A310A');
INSERT INTO "tenure_file_chunks" VALUES('efbc3419aff74c705ca451ba192f6d8d','0663ed79788c331b5e973a4f76',0,X'320A330A');
CREATE TABLE tenure_file_parts (
	parts_id VARCHAR(32) NOT NULL, 
	start BIGINT NOT NULL, 
	size BIGINT NOT NULL, 
	piece VARCHAR(32) NOT NULL, 
	PRIMARY KEY (parts_id, start)
);
INSERT INTO "tenure_file_parts" VALUES('efbc3419aff74c705ca451ba192f6d8d',0,4,'0663ed79758a0895f2f4e8959f');
INSERT INTO "tenure_file_parts" VALUES('38458d2bed9ec8393eb9d33f8fa6038e',0,4,'0663ed79771f1b5e091cf14525');
INSERT INTO "tenure_file_parts" VALUES('efbc3419aff74c705ca451ba192f6d8d',4,4,'0663ed79788c331b5e973a4f76');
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
INSERT INTO "tenure_files" VALUES('0663ed797010d2ba7ea267c0f7','0663ed7809a2aeeef73f796c19','whole.txt','database://0663ed797010d2ba7ea267c0f7',3,1798721456293584,NULL,NULL,0,NULL);
INSERT INTO "tenure_files" VALUES('0663ed79716b2985698fb1c209','0663ed7809e0087187c2e64a21','whole.txt','database://0663ed79716b2985698fb1c209',3,1798721456413720,NULL,NULL,0,NULL);
INSERT INTO "tenure_files" VALUES('5fbbc5ba3978b82b5aae25f1e1634de2','0663ed7809a2aeeef73f796c19','parts.txt','database://efbc3419aff74c705ca451ba192f6d8d',8,1798721456804509,'efbc3419aff74c705ca451ba192f6d8d','f60e791c4733e5d4e8cd2c1d28c20724',0,NULL);
INSERT INTO "tenure_files" VALUES('2c238b7fef71a0f22755cae52c44c848','0663ed7809e0087187c2e64a21','parts.txt','database://38458d2bed9ec8393eb9d33f8fa6038e',NULL,NULL,'38458d2bed9ec8393eb9d33f8fa6038e','f60e791c4733e5d4e8cd2c1d28c20724',0,NULL);
CREATE TABLE tenure_limit_locks (
	name VARCHAR(255) NOT NULL, 
	starts BIGINT NOT NULL, 
	paused_until BIGINT, 
	expires_at BIGINT, 
	PRIMARY KEY (name)
);
INSERT INTO "tenure_limit_locks" VALUES('backlog:part',0,0,NULL);
INSERT INTO "tenure_limit_locks" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597',0,0,NULL);
INSERT INTO "tenure_limit_locks" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597:22e76cabb5eac9fa74fd8dda4d1d7961',6,2429441454870723,2429441454870723);
CREATE TABLE tenure_limit_starts (
	name VARCHAR(255) NOT NULL, 
	earlier BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (name, earlier)
);
INSERT INTO "tenure_limit_starts" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597:22e76cabb5eac9fa74fd8dda4d1d7961',0,1798721454689941);
INSERT INTO "tenure_limit_starts" VALUES('tenure:limit:634f2faccb219f3e357070b83bffd597:22e76cabb5eac9fa74fd8dda4d1d7961',1,1798721454845344);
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
INSERT INTO "tenure_lines" VALUES(1,'0663ed77e613706f734a37a372','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,0,NULL);
INSERT INTO "tenure_lines" VALUES(2,'0663ed77e91c6d1bb9cc374109','9541663b8effcdb2c4216a10b2d29e68',NULL,'9541663b8effcdb2c4216a10b2d29e68',NULL,0,'a3b59fee246d74bdc9b8535e4f6ac00d');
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
INSERT INTO "tenure_messages" VALUES(1,'0663ed7804e4ad4adf6de74919','908480e9226913406aa1d696d603ec48','"one"',NULL,1798721432270168,NULL);
INSERT INTO "tenure_messages" VALUES(2,'0663ed7804e4ad4adf6de74919','908480e9226913406aa1d696d603ec48','"tw\u00f6"','bo',1798721432381311,NULL);
INSERT INTO "tenure_messages" VALUES(3,'0663ed7807a7ecc6c665319a8e','7d0e868180d4d70d9f6d907b614d9937','"one"',NULL,1798721432431442,NULL);
INSERT INTO "tenure_messages" VALUES(4,'0663ed7807a7ecc6c665319a8e','7d0e868180d4d70d9f6d907b614d9937','"tw\u00f6"','bo',1798721432487148,NULL);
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
INSERT INTO "tenure_metrics" VALUES(29978690,'957bb0deb789db3dc2a5edd02f8efbfc','','backlog','',0,21,0);
INSERT INTO "tenure_metrics" VALUES(0,'02488cf348bce7344b0b1b4ff255ada0','settle','run','completed:',1,1,78728);
INSERT INTO "tenure_metrics" VALUES(29978690,'02488cf348bce7344b0b1b4ff255ada0','settle','run','completed:',1,1,78728);
INSERT INTO "tenure_metrics" VALUES(0,'47b5cfe3233204fd0dba1862d3bed3e5','spread','stage','parts',4,1,1137282);
INSERT INTO "tenure_metrics" VALUES(0,'6056792ab5339595360699024caa913b','parent','stage','children',2,1,301572);
INSERT INTO "tenure_metrics" VALUES(29978690,'47b5cfe3233204fd0dba1862d3bed3e5','spread','stage','parts',4,1,1137282);
INSERT INTO "tenure_metrics" VALUES(29978690,'6056792ab5339595360699024caa913b','parent','stage','children',2,1,301572);
INSERT INTO "tenure_metrics" VALUES(0,'09b83e2911a74e5d3e3f6625815a2497','order','run','needs_review:undo_failed',3,1,859008);
INSERT INTO "tenure_metrics" VALUES(0,'eee57b451877afd9cba3b5b33c50cf4d','chat','run','failed:failure',1,1,23483);
INSERT INTO "tenure_metrics" VALUES(0,'f3ef66a5a3b33717189a27b8d97cfa83','spread','stage','parts',3,1,708359);
INSERT INTO "tenure_metrics" VALUES(29978690,'09b83e2911a74e5d3e3f6625815a2497','order','run','needs_review:undo_failed',3,1,859008);
INSERT INTO "tenure_metrics" VALUES(29978690,'eee57b451877afd9cba3b5b33c50cf4d','chat','run','failed:failure',1,1,23483);
INSERT INTO "tenure_metrics" VALUES(29978690,'f3ef66a5a3b33717189a27b8d97cfa83','spread','stage','parts',3,1,708359);
INSERT INTO "tenure_metrics" VALUES(0,'81a82c2d339e1abaa62dd7077de44311','order','run','failed:failure',4,1,1377383);
INSERT INTO "tenure_metrics" VALUES(0,'d93851fc5ed76b680ccb6df8d2af1d9a','limited','run','completed:',2,1,188692);
INSERT INTO "tenure_metrics" VALUES(29978690,'81a82c2d339e1abaa62dd7077de44311','order','run','failed:failure',4,1,1377383);
INSERT INTO "tenure_metrics" VALUES(29978690,'d93851fc5ed76b680ccb6df8d2af1d9a','limited','run','completed:',2,1,188692);
INSERT INTO "tenure_metrics" VALUES(0,'9d27affbabe1558f924e47cbf6f519f3','export','stage','rows',2,1,345020);
INSERT INTO "tenure_metrics" VALUES(0,'bfefa73ae1002b8c31ef3f709e44f87e','export','stage','rows',3,1,522473);
INSERT INTO "tenure_metrics" VALUES(29978690,'9d27affbabe1558f924e47cbf6f519f3','export','stage','rows',2,1,345020);
INSERT INTO "tenure_metrics" VALUES(29978690,'bfefa73ae1002b8c31ef3f709e44f87e','export','stage','rows',3,1,522473);
INSERT INTO "tenure_metrics" VALUES(0,'1121e3f163d0510df9a61216764e29bb','spread','stage','parts',2,1,186674);
INSERT INTO "tenure_metrics" VALUES(0,'aaf7e443b7d62b4c60565198a8fcf686','export','run','completed:',4,1,1833901);
INSERT INTO "tenure_metrics" VALUES(29978690,'1121e3f163d0510df9a61216764e29bb','spread','stage','parts',2,1,186674);
INSERT INTO "tenure_metrics" VALUES(29978690,'aaf7e443b7d62b4c60565198a8fcf686','export','run','completed:',4,1,1833901);
INSERT INTO "tenure_metrics" VALUES(0,'43dda7aa6d115056fbd2c7a25cd0a8f8','stray','run','needs_review:diverged',4,1,1274137);
INSERT INTO "tenure_metrics" VALUES(29978690,'43dda7aa6d115056fbd2c7a25cd0a8f8','stray','run','needs_review:diverged',4,1,1274137);
INSERT INTO "tenure_metrics" VALUES(0,'324622621bc06c5d45c44c36436d0564','work','run','cancelled:cancelled',0,1,0);
INSERT INTO "tenure_metrics" VALUES(29978690,'324622621bc06c5d45c44c36436d0564','work','run','cancelled:cancelled',0,1,0);
INSERT INTO "tenure_metrics" VALUES(0,'50d480ff6a0753e5dd9c8241947442ac','work','stage','rows',2,2,744000);
INSERT INTO "tenure_metrics" VALUES(0,'600b373599580fe28541cb89f9b7a322','work','run','failed:error',1,1,61912);
INSERT INTO "tenure_metrics" VALUES(29978690,'50d480ff6a0753e5dd9c8241947442ac','work','stage','rows',2,2,744000);
INSERT INTO "tenure_metrics" VALUES(29978690,'600b373599580fe28541cb89f9b7a322','work','run','failed:error',1,1,61912);
INSERT INTO "tenure_metrics" VALUES(0,'025d62995cdb4998eab060e7f8de023b','work','run','needs_review:effect_uncertain',3,1,602333);
INSERT INTO "tenure_metrics" VALUES(0,'504d19a68096c320f29fec22bd1d841c','work','run','timed_out:budget',3,1,534159);
INSERT INTO "tenure_metrics" VALUES(0,'f49e3cae0f96aa988ab91c7030ee6d3e','work','run','completed:',3,1,676881);
INSERT INTO "tenure_metrics" VALUES(29978690,'025d62995cdb4998eab060e7f8de023b','work','run','needs_review:effect_uncertain',3,1,602333);
INSERT INTO "tenure_metrics" VALUES(29978690,'504d19a68096c320f29fec22bd1d841c','work','run','timed_out:budget',3,1,534159);
INSERT INTO "tenure_metrics" VALUES(29978690,'f49e3cae0f96aa988ab91c7030ee6d3e','work','run','completed:',3,1,676881);
INSERT INTO "tenure_metrics" VALUES(0,'de920f1839a583b8f0a27ba51962cfb4','answer','run','completed:',1,1,73067);
INSERT INTO "tenure_metrics" VALUES(29978691,'de920f1839a583b8f0a27ba51962cfb4','answer','run','completed:',1,1,73067);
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
INSERT INTO "tenure_output" VALUES('0663ed7809e0087187c2e64a21',1,1,213,'e8caab07d832bd9ae689b14e1c164610','stream',0,2,'"try 1"');
INSERT INTO "tenure_output" VALUES('0663ed7809a2aeeef73f796c19',1,1,213,'e8caab07d832bd9ae689b14e1c164610','stream',0,2,'"try 1"');
INSERT INTO "tenure_output" VALUES('0663ed780918f83348ef730dc6',1,1,207,'loose',NULL,1073741824,NULL,'"hello"');
INSERT INTO "tenure_output" VALUES('0663ed7809a2aeeef73f796c19',2,2,420,'withdrawal',NULL,0,NULL,'[[1,1]]');
INSERT INTO "tenure_output" VALUES('0663ed7809e0087187c2e64a21',2,2,420,'withdrawal',NULL,0,NULL,'[[1,1]]');
INSERT INTO "tenure_output" VALUES('0663ed7809a2aeeef73f796c19',3,3,633,'e8caab07d832bd9ae689b14e1c164610','stream',0,NULL,'"try 2"');
INSERT INTO "tenure_output" VALUES('0663ed7809e0087187c2e64a21',3,3,633,'e8caab07d832bd9ae689b14e1c164610','stream',0,NULL,'"try 2"');
INSERT INTO "tenure_output" VALUES('0663ed7809a2aeeef73f796c19',4,4,842,'c18d09a9bd4dd427bcfaa941c210efb9','rows',1073741824,NULL,'[0,1]');
INSERT INTO "tenure_output" VALUES('0663ed7809e0087187c2e64a21',4,4,842,'c18d09a9bd4dd427bcfaa941c210efb9','rows',1073741824,NULL,'[0,1]');
INSERT INTO "tenure_output" VALUES('0663ed7809a2aeeef73f796c19',5,5,1051,'58f5d342619d1bcafc0d58bf76b687fd','rows',2147483648,NULL,'[2,3]');
CREATE TABLE tenure_pauses (
	queue VARCHAR(255) NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (queue)
);
INSERT INTO "tenure_pauses" VALUES('held',1798721431611088);
INSERT INTO "tenure_pauses" VALUES('mail',1798721461026511);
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
INSERT INTO "tenure_published_jobs" VALUES('work','worker-cb5b181d962f','work','default','{"options": {"name": "work", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{how}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["how", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','74f2ef86af7d6f20fefbc44a20d30447',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('answer','worker-cb5b181d962f','answer','default','{"options": {"name": "answer", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','2f4ac92c0d002b8cb5b7d9e9cd36f4ff',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('parent','worker-cb5b181d962f','parent','default','{"options": {"name": "parent", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{how}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["how", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','3f117376d18f528d641fae92639a2a1e',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('settle','worker-cb5b181d962f','settle','default','{"options": {"name": "settle", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["payment", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "schema": {"anyOf": [{"properties": {"order": {"title": "Order", "type": "integer"}}, "required": ["order"], "title": "Charge", "type": "object"}, {"properties": {"order": {"title": "Order", "type": "integer"}}, "required": ["order"], "title": "Refund", "type": "object"}]}}]]}','529fadbe46b1b5776ff721e68817eb0c',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('pay','worker-cb5b181d962f','pay','default','{"options": {"name": "pay", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "caught"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','2da8adb761e769437d46d74cedceb7dd',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('stray','worker-cb5b181d962f','stray','default','{"options": {"name": "stray", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "diverged"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','cbd0d45b32f920b3fd384dff657a575a',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('order','worker-cb5b181d962f','order','default','{"options": {"name": "order", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{how}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["how", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','279e95e7caddffded6736f762118d095',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('chat','worker-cb5b181d962f','chat','default','{"options": {"name": "chat", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}], ["earlier", {"kind": "POSITIONAL_OR_KEYWORD", "required": false, "exact": true, "types": ["str"]}]]}','be134ae804ea354c739ddd93119f38aa',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('choose','worker-cb5b181d962f','choose','default','{"options": {"name": "choose", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "first"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','f9fa35463f04383ed29f818e0287524f',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('part','worker-cb5b181d962f','part','held','{"options": {"name": "part", "aliases": [], "queue": "held", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": 1, "key": "part {n}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["n", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["int"]}]]}','b88f74643b9c7f9eed51e85461ed9403',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('spread','worker-cb5b181d962f','spread','default','{"options": {"name": "spread", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "room"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": []}','51fcc2524adad62481ceed685f795569',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('export','worker-cb5b181d962f','export','default','{"options": {"name": "export", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}]]}','5d86e8dee338410dc5dc0deeb3df3b49',1798721446859637,1798721446859637);
INSERT INTO "tenure_published_jobs" VALUES('limited','worker-cb5b181d962f','limited','default','{"options": {"name": "limited", "aliases": [], "queue": "default", "priority": 0, "if_running": "refuse", "debounce": null, "budget": null, "on_interrupt": "resume", "max_pending": null, "key": "{name}", "partition": "{account}"}, "keep": {"status": 630720000.0, "result": 630720000.0, "diagnostics": 630720000.0}, "hooks": 0, "needs_code": [], "parameters": [["name", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["str"]}], ["account", {"kind": "POSITIONAL_OR_KEYWORD", "required": true, "exact": true, "types": ["int"]}]]}','52437beedf7601dfebf52de407509d8f',1798721446859637,1798721446859637);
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
INSERT INTO "tenure_records" VALUES('0663ed77e1e4af4fa4fcb8e930','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721448214787,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77edae56c5dcd2742901','a1bde78a2185d734cdd4c7eb4afa014c','later','time','open','2429441449493621',1,0,1798721449625790,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77ed52096788f0a67da2','27232cc9290f5541d55404676a41d60a','children','map','open','{"job":"answer","started":2,"place":null,"exhausted":true,"failed":null,"refusal":null,"stalls":0}',1,0,1798721449766449,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77ec22e906093be01691','23a8ac59db31efb053c4358769c14a3a','child','child','open','{"run":"0663ed790d6ac4953d80cba4d0","job":"answer","arguments":"0dc891a8442d16ad22c2e888a2021b34"}',1,0,1798721450001066,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77ee25ec35e6f4349de3','23a8ac59db31efb053c4358769c14a3a','child','child','open','{"run":"0663ed79116613c6fe8a612e70","job":"answer","arguments":"c2cd6f743d2672a4950524c2c2e65c04"}',1,0,1798721450282793,1073741824,'208e1dbad3218860424c309444bb02e0',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77fe622f397d224257cf','604c790c87f9c9b7a6794270eb398351','card','effect','not_applied',NULL,1,0,1798721450606737,2147483648,'ccc10008fcd5413a5ef9a313881c516a',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77fef26144f6751407f1','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798721450620250,2147483648,'68d15c6643a6c6dc1f4ffc0fb5ea364d','disputed',0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7803217ccb15cb94481e','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798721451357820,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed780001bd2d6619040d09','64b1d52bf8bd55c2028892d6d5fa4223','early','first','done','{"signal":"no","value":"true"}',1,0,1798721451415242,1073741824,'77f37cb1e5159554313d4dfddfe54d9e',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77fe622f397d224257cf','d81274967d826d3eb1b39716f1774420','card','effect','raised','{"classes":[["tenure.errors","NotApplied"],["tenure.errors","TenureError"],["builtins","Exception"],["builtins","BaseException"]],"text":"Declined","args":["\"Declined\""],"attributes":{}}',1,0,1798721451528804,3221225472,'ccc10008fcd5413a5ef9a313881c516a',NULL,1,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77fef26144f6751407f1','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721451538095,3221225472,'68d15c6643a6c6dc1f4ffc0fb5ea364d',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77fe622f397d224257cf','36a9805d10f769243374fc708543dc84','wallet','effect','done','"wallet"',1,0,1798721451834573,5368709120,'ccc10008fcd5413a5ef9a313881c516a',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed780001bd2d6619040d09','23a8ac59db31efb053c4358769c14a3a','child','child','open','{"run":"0663ed792a91dd00dbd9ce0368","job":"answer","arguments":"2e0ea72281f137314612c17599e59017"}',1,0,1798721451611754,2147483648,'77f37cb1e5159554313d4dfddfe54d9e',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77ffa43b4d974f9af413','f8db1722983cacb5703e655801ce21f4','parts','map','open','{"job":"part","started":0,"place":null,"exhausted":false,"failed":null,"refusal":null,"stalls":3}',3,0,1798721457066517,1073741824,'11e1f551cbfe91f56c323eceb01f0120',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7803666d90e488e3b282','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798721451815256,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed7803217ccb15cb94481e','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798721452029939,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed7803666d90e488e3b282','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798721452026632,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed77fe622f397d224257cf','348d447bc84fbe5f4ff8b8f5e3f375fc','tenure:patch:a patch','patch','done','true',1,0,1798721451965074,6442450944,'ccc10008fcd5413a5ef9a313881c516a','aside',0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed780001bd2d6619040d09','0c27c080d190374e3b6c393d54ef3926','late','first','open','2429441451679790',1,0,1798721451975089,3221225472,'77f37cb1e5159554313d4dfddfe54d9e',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed77fe622f397d224257cf','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721452033219,7516192768,'ccc10008fcd5413a5ef9a313881c516a',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7803666d90e488e3b282','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721452052731,4294967296,'d84ea963471f302cf65766a937a371f5',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7803217ccb15cb94481e','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721452056151,4294967296,'d84ea963471f302cf65766a937a371f5',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7804e4ad4adf6de74919','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721452254046,1073741824,'6ad920660f88239b5e523b2379304e04',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7803e89b17fa9d5214ea','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798721452299313,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed7804626c3f03301980ee','1c0c8e7c69ed5db259fcb7459d7177b5','reserve','once','done','7',1,0,1798721452331239,1073741824,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed7803e89b17fa9d5214ea','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798721452706239,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed7804626c3f03301980ee','404fbcd1cf062a57e6879c2a7bd6a987','charge','effect','done','"charge"',1,0,1798721452722886,3221225472,'d84ea963471f302cf65766a937a371f5',NULL,0,'has_undo');
INSERT INTO "tenure_records" VALUES('0663ed7804626c3f03301980ee','ddb6f20b6962f38d562062d47056de9c','tenure:undo:charge','effect','in_doubt',NULL,2,0,1798721454254320,4294967296,'d84ea963471f302cf65766a937a371f5','aside',0,'is_undo');
INSERT INTO "tenure_records" VALUES('0663ed7803e89b17fa9d5214ea','ddb6f20b6962f38d562062d47056de9c','tenure:undo:charge','effect','done','"undone: refund"',2,0,1798721454782556,5368709120,'d84ea963471f302cf65766a937a371f5','aside',0,'is_undo');
INSERT INTO "tenure_records" VALUES('0663ed7804626c3f03301980ee','25ff0ec69ffda8b6bfb309b907e1f33e','tenure:undo:charge','effect','raised','{"classes":[["builtins","TimeoutError"],["builtins","OSError"],["builtins","Exception"],["builtins","BaseException"]],"text":"","args":[],"attributes":{}}',2,0,1798721454294309,5368709120,'d84ea963471f302cf65766a937a371f5','aside',1,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7803e89b17fa9d5214ea','8ebf775c2467b6a613e9f49448d9a034','tenure:undo:reserve','once','done','null',2,0,1798721454861984,6442450944,'d84ea963471f302cf65766a937a371f5','aside',0,'is_undo');
INSERT INTO "tenure_records" VALUES('0663ed790d55a7d025cf91aa1d','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','done','1',2,0,1798721460106016,2147483648,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed792a91dd00dbd9ce0368','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721455563970,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed790d6ac4953d80cba4d0','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721455579190,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed79116613c6fe8a612e70','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721455584358,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed790d55a8d025cf91aa1d','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',1,0,1798721455588836,1073741824,'8ba7c5bb89b54e4b4f651bda72b97882',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed780918f83348ef730dc6','a2be2797b6d337145542021f76ec5b95','message','message','open','null',2,0,1798721455801526,1073741824,'6ad920660f88239b5e523b2379304e04',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7809a2aeeef73f796c19','f795e4119b28a54ae50156c9dfdea6be','stream','step','done','null',2,0,1798721456019008,1073741824,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7809e0087187c2e64a21','f795e4119b28a54ae50156c9dfdea6be','stream','step','done','null',2,0,1798721456129888,1073741824,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7809a2aeeef73f796c19','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',2,0,1798721456828957,4294967296,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7809e0087187c2e64a21','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"4290a836daf3e3e6b270581cb393060250b2a28ccb5e79c8c0af07d36e9517d1"}',2,0,1798721456713437,2147483648,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7809e0087187c2e64a21','b75761f9fcd2e1e557ca5ae60ba28818','go','signal','open','null',2,0,1798721456763407,3221225472,'cfd6da940e255e86edf293185aee3b08',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7997cab871082d0bf0df','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798721458947788,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7999d29a04427548229e','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798721459012764,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7997cab871082d0bf0df','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"77db6006d95f68ee40b97041550fd6d1c469a76c279cd29dde4a3ca284a3f6db"}',1,0,1798721459024983,2147483648,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7998fe18df971b17017c','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798721459042996,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed79998ecb763dca2a5815','48129300af353f318786a975e08bd537','first','step','done','1',1,0,1798721459056548,1073741824,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7998fe18df971b17017c','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','open','{"done":2,"place":"77db6006d95f68ee40b97041550fd6d1c469a76c279cd29dde4a3ca284a3f6db"}',1,0,1798721459067378,2147483648,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7999d29a04427548229e','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',1,0,1798721459454793,4294967296,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed79998ecb763dca2a5815','f60e791c4733e5d4e8cd2c1d28c20724','rows','loop','done','{"done":4,"place":null}',1,0,1798721459357515,4294967296,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed79998ecb763dca2a5815','dec44fd1299c2f5b59b6d605e4262f9a','pay','effect','in_doubt',NULL,1,0,1798721459405522,5368709120,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
INSERT INTO "tenure_records" VALUES('0663ed7999d29a04427548229e','dec44fd1299c2f5b59b6d605e4262f9a','pay','effect','done','"d70b07c759f73e74e4458308e24a59dc"',1,0,1798721459589650,6442450944,'a716a6e54289350c75fa930b25e87afd',NULL,0,NULL);
CREATE TABLE tenure_requests (
	request_key VARCHAR(32) NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	request_args TEXT, 
	sent_at BIGINT, 
	PRIMARY KEY (request_key)
);
INSERT INTO "tenure_requests" VALUES('50f730e1ad51640b3a1be7c75e5a5bc6','0663ed7804e4ad4adf6de74919','363ad351fc51ade76a20d678fcd6706c',1798721432381311);
INSERT INTO "tenure_requests" VALUES('1ced7217079a2967af512877ae522b7b','0663ed7807a7ecc6c665319a8e','363ad351fc51ade76a20d678fcd6706c',1798721432487148);
INSERT INTO "tenure_requests" VALUES('e197300045694734af658353966f3687','0663ed780918f83348ef730dc6','532178292ebf88c163a6f351b963e51c',1798721432526293);
CREATE TABLE tenure_results (
	run_id VARCHAR(32) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (run_id)
);
INSERT INTO "tenure_results" VALUES('0663ed77ea3ef4ce0d16fc3cca','{"order":3}	{"kind":"app_6a3d6721:Refund","value":{"order":3},"check":true}');
INSERT INTO "tenure_results" VALUES('0663ed77ee25ec35e6f4349de3','"returned"');
INSERT INTO "tenure_results" VALUES('0663ed7999d29a04427548229e','{"first":1,"key":"d70b07c759f73e74e4458308e24a59dc","rows":4}');
INSERT INTO "tenure_results" VALUES('0663ed790d55a7d025cf91aa1d','1');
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
INSERT INTO "tenure_runs" VALUES('0663ed77e1e4af4fa4fcb8e930','answer','default','waiting',-3794748426720322045,0,0,1798721430105803,1798721430105803,NULL,NULL,NULL,'{"name":"waiting"}',NULL,'resume',NULL,0,'waiting','9541663b8effcdb2c4216a10b2d29e68','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721448035419,NULL,173372,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,'["shop:7","\u00e4"]',NULL,NULL,1,'signal',NULL,NULL,NULL,NULL,NULL,'job','{"request":"r-1"}',NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77e613706f734a37a372','settle','default','waiting',-1352591039671833429,0,0,1798721430358664,1798721430358664,NULL,NULL,NULL,'{"payment":{"order":1}}	{"payment":{"kind":"app_6a3d6721:Refund","value":{"order":1},"check":true}}',NULL,'resume',NULL,0,'waiting','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting in line for its key.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,'queue',NULL,'line',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77e91c6d1bb9cc374109','settle','default','waiting',-1352591039671833429,0,0,1798721430446931,1798721430446931,NULL,NULL,NULL,'{"payment":{"order":2}}',NULL,'resume',NULL,0,'waiting','9541663b8effcdb2c4216a10b2d29e68',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting in line for its key.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,'follow',NULL,'line',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77ea3ef4ce0d16fc3cca','settle','default','completed',-1352591039671833429,0,0,1798721430536706,1798721430536706,NULL,NULL,NULL,'{"payment":{"order":3}}	{"payment":{"kind":"app_6a3d6721:Refund","value":{"order":3},"check":true}}',NULL,'resume',NULL,0,'corrected','a9cda1bb708362ea1f17562a5cc78d90',NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721449049886,1798721449049886,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798721449271686,630720000000000,630720000000000,630720000000000,630720000000000,2429441449271686,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77ec22e906093be01691','parent','default','waiting',4739916020701766198,0,0,1798721430627601,1798721430627601,NULL,NULL,NULL,'{"how":"call"}',NULL,'resume',NULL,0,'call','f759d9b221746d6cb724092983a97047','f759d9b221746d6cb724092983a97047',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721449049886,NULL,1044828,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for its child ''child''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'children',NULL,NULL,1,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77ed52096788f0a67da2','parent','default','waiting',4739916020701766198,0,0,1798721430705402,1798721430705402,NULL,NULL,NULL,'{"how":"map"}',NULL,'resume',NULL,0,'map','1f6aa08ce7d0c87ac9788f1124e5eb01','1f6aa08ce7d0c87ac9788f1124e5eb01',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721449049886,NULL,877451,0,NULL,3,'children',1,2,NULL,NULL,NULL,NULL,'Waiting for the children of ''children''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'map',NULL,NULL,2,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77edae56c5dcd2742901','parent','default','waiting',4739916020701766198,0,0,1798721430728985,1798721430728985,NULL,2429441449493621,NULL,'{"how":"time"}',NULL,'resume',NULL,0,'time','6e5fad24c13c78ac8bffa1fd044ebf8f','6e5fad24c13c78ac8bffa1fd044ebf8f',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721449049886,NULL,631401,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting until 2046-12-26 12:50:49 UTC (''later'').',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'time',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77ee25ec35e6f4349de3','parent','default','waiting',4739916020701766198,0,0,1798721430759695,1798721430759695,NULL,NULL,NULL,'{"how":"end"}',NULL,'resume',NULL,0,'end','a7277de877c6719f68acfe5270d22699','a7277de877c6719f68acfe5270d22699',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721449808245,NULL,600063,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The job has returned. Waiting for its children to end.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'end',NULL,NULL,1,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77fbb41386b881740c52','part','held','pending',7145564058167249612,0,1,1798721431796733,1798721431796733,NULL,NULL,NULL,'{"n":0}',NULL,'resume',NULL,0,'part 0','2e96f4d8c9eb6654e392275e7f00a29c','2e96f4d8c9eb6654e392275e7f00a29c',NULL,NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77fe622f397d224257cf','pay','default','waiting',4132054905045246911,0,0,1798721431823695,1798721431823695,NULL,NULL,NULL,'{}',NULL,'resume',NULL,0,'caught','59aa69c5d6421ea947cb5fc0d423046c','59aa69c5d6421ea947cb5fc0d423046c',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721450465066,NULL,1631306,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77fef26144f6751407f1','stray','default','needs_review',-1949189905175984758,0,0,1798721431885165,1798721431885165,NULL,NULL,NULL,'{}',NULL,'resume',NULL,0,'diverged','fec4a55274050b9e9f2fb6b0944729f3','fec4a55274050b9e9f2fb6b0944729f3',NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-cb5b181d962f',1798721450465066,NULL,1274137,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The job was about to begin the effect ''pay'', but has not asked for its earlier effect ''charge''. If that was renamed, give the job `renamed=`. Resuming the run accepts the difference.','diverged',NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed77ffa43b4d974f9af413','spread','default','waiting',2335757182408661107,0,0,1798721431905973,1798721431905973,NULL,1798721461076420,NULL,'{}',NULL,'resume',NULL,0,'room','f7270c87e16935d4abc2e3b56b898bd1','f7270c87e16935d4abc2e3b56b898bd1',NULL,NULL,NULL,NULL,NULL,3,0,0,'worker-cb5b181d962f',1798721450465066,NULL,2179990,0,NULL,3,'parts',0,2,NULL,NULL,NULL,NULL,'Waiting for room under max_pending, to start more children of ''parts''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'room',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed780001bd2d6619040d09','choose','default','waiting',2292639167896807864,0,0,1798721431930015,1798721431930015,NULL,2429441451679790,NULL,'{}',NULL,'resume',NULL,0,'first','48129300af353f318786a975e08bd537','48129300af353f318786a975e08bd537',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721450465066,NULL,1510328,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''never'' or the end of a child or a message until 2046-12-26 12:50:51 UTC.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'first',NULL,NULL,1,NULL,NULL,'job',NULL,NULL,1);
INSERT INTO "tenure_runs" VALUES('0663ed7803217ccb15cb94481e','order','default','waiting',2639836033715736605,0,0,1798721432134810,1798721432134810,NULL,NULL,NULL,'{"how":"owes undos"}',NULL,'resume',NULL,0,'owes undos','c6004e16a28fa40635f45ae0087e36ae','c6004e16a28fa40635f45ae0087e36ae',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721450465066,NULL,1717285,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7803666d90e488e3b282','order','default','pending',2639836033715736605,0,1,1798721432159286,1798721432159286,NULL,NULL,NULL,'{"how":"undoing"}',NULL,'resume',NULL,0,'undoing','d7df33c39a4c35fab05294d17f60c18a','d7df33c39a4c35fab05294d17f60c18a',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721451557671,NULL,636645,1,'bo',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Undoing what it did. Then it is cancelled.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,'cancelled',NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7803e89b17fa9d5214ea','order','default','failed',2639836033715736605,0,0,1798721432185778,1798721432185778,NULL,NULL,NULL,'{"how":"undone"}',NULL,'resume',NULL,0,'undone','2ac703271290cb7dce881a04a645878f',NULL,NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-cb5b181d962f',1798721452162325,NULL,1377383,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Turned down','failure',1798721455606418,630720000000000,630720000000000,630720000000000,630720000000000,2429441455606418,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7804626c3f03301980ee','order','default','needs_review',2639836033715736605,0,0,1798721432216935,1798721432216935,NULL,NULL,NULL,'{"how":"undo failed"}',NULL,'resume',NULL,0,'undo failed','1da55b3d12169955ad0c5a367701942a','1da55b3d12169955ad0c5a367701942a',NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-cb5b181d962f',1798721452162325,NULL,859008,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The undo of ''charge'' may or may not have happened. The run has undos left. Resume it to go on, or fail or cancel it to give them up.','undo_failed',NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,'failed',NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7804e4ad4adf6de74919','chat','default','waiting',-8739768185412678542,0,0,1798721432250641,1798721432250641,NULL,NULL,NULL,'{"name":"unread"}',NULL,'resume',NULL,0,'unread','908480e9226913406aa1d696d603ec48','908480e9226913406aa1d696d603ec48',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721452162325,NULL,78503,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7807a7ecc6c665319a8e','chat','default','failed',-8739768185412678542,0,0,1798721432431151,1798721432431151,NULL,NULL,NULL,'{"name":"left unread"}',NULL,'resume',NULL,0,'left unread','7d0e868180d4d70d9f6d907b614d9937',NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721453092493,NULL,23483,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Closed','failure',1798721454971153,630720000000000,630720000000000,630720000000000,630720000000000,2429441454971153,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed780918f83348ef730dc6','chat','default','waiting',-8739768185412678542,0,0,1798721432525986,1798721454971153,NULL,NULL,NULL,'{"name":"restarted","earlier":"hello"}',NULL,'resume',NULL,0,'restarted','9eaf0cd5b41d51019c6ae815de438c47','9eaf0cd5b41d51019c6ae815de438c47',NULL,NULL,NULL,NULL,'f18ebbf6b07e5ac9e11b4383209ec809',2,0,0,'worker-cb5b181d962f',1798721453092493,NULL,275996,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for a message.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'message',NULL,NULL,NULL,NULL,1,'job',NULL,NULL,1);
INSERT INTO "tenure_runs" VALUES('0663ed7809a2aeeef73f796c19','export','default','completed',-1306244955597191910,0,0,1798721432561134,1798721454982251,NULL,NULL,NULL,'{"name":"exported"}',NULL,'resume',NULL,0,'exported','6f1dc4e8037700bbaa74395003c0e8cf',NULL,NULL,NULL,NULL,NULL,NULL,2,1,0,'worker-cb5b181d962f',1798721453092493,1798721455720858,1833901,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{}',NULL,NULL,1798721456945850,630720000000000,630720000000000,630720000000000,630720000000000,2429441456945850,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7809e0087187c2e64a21','export','default','waiting',-1306244955597191910,0,0,1798721432576823,1798721454983048,NULL,NULL,NULL,'{"name":"exporting"}',NULL,'resume',NULL,0,'exporting','adbb14914881c980c5fc1fa0de95514c','adbb14914881c980c5fc1fa0de95514c',NULL,NULL,NULL,NULL,NULL,2,1,0,'worker-cb5b181d962f',1798721453092493,NULL,1397544,0,NULL,4,'rows',2,4,NULL,NULL,NULL,'{}','Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal',NULL,NULL,NULL,NULL,0,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed780a087f46ee394aeb9d','limited','default','completed',2904974687735696313,0,0,1798721432586960,1798721432586960,NULL,NULL,NULL,'{"name":"pausing","account":1}',NULL,'resume',NULL,0,'pausing','a5952d579ddf45e8ecd6051047ac5be7',NULL,'22e76cabb5eac9fa74fd8dda4d1d7961',NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721454678543,1798721454678543,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798721455605330,630720000000000,630720000000000,630720000000000,630720000000000,2429441455605330,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed790d55a7d025cf91aa1d','answer','default','completed',-3794748426720322045,0,0,1798721449704430,1798721449704430,NULL,NULL,NULL,'{"name":"mapped 1"}',NULL,'resume',NULL,0,'mapped 1','34f30cfbac9c0f1bc1cbce8fbebb7923',NULL,NULL,NULL,NULL,NULL,NULL,2,0,0,'worker-cb5b181d962f',1798721455517959,1798721460022500,73067,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798721460150421,630720000000000,630720000000000,630720000000000,630720000000000,2429441460150421,0,0,NULL,NULL,NULL,NULL,NULL,'0663ed77ed52096788f0a67da2','0663ed77ed52096788f0a67da2',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed790d55a8d025cf91aa1d','answer','default','waiting',-3794748426720322045,0,0,1798721449704430,1798721449704430,NULL,NULL,NULL,'{"name":"mapped 2"}',NULL,'resume',NULL,0,'mapped 2','3110bd8d09ed6d54d2cc28d64bbbc9a4','3110bd8d09ed6d54d2cc28d64bbbc9a4',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721455517959,NULL,101287,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663ed77ed52096788f0a67da2','0663ed77ed52096788f0a67da2',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed790d6ac4953d80cba4d0','answer','default','waiting',-3794748426720322045,0,0,1798721449905099,1798721449905099,NULL,NULL,NULL,'{"name":"called"}',NULL,'resume',NULL,0,'called','f39e445fe803e710a4534f4a82c809c9','f39e445fe803e710a4534f4a82c809c9',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721455517959,NULL,57112,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663ed77ec22e906093be01691','0663ed77ec22e906093be01691',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed79116613c6fe8a612e70','answer','default','waiting',-3794748426720322045,0,0,1798721450227707,1798721450227707,NULL,NULL,NULL,'{"name":"unjoined"}',NULL,'resume',NULL,0,'unjoined','1a069e56cdc6a65e58a13d7ddc5e7638','1a069e56cdc6a65e58a13d7ddc5e7638',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721455517959,NULL,101319,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663ed77ee25ec35e6f4349de3','0663ed77ee25ec35e6f4349de3',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed792a91dd00dbd9ce0368','answer','default','waiting',-3794748426720322045,0,0,1798721451592497,1798721451592497,NULL,NULL,NULL,'{"name":"rival"}',NULL,'resume',NULL,0,'rival','97b2d5de508760f7929fa2ffd7c99253','97b2d5de508760f7929fa2ffd7c99253',NULL,NULL,NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721455517959,NULL,101177,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Waiting for the signal ''go''.',NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,'signal','0663ed780001bd2d6619040d09','0663ed780001bd2d6619040d09',NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7997cab871082d0bf0df','work','default','running',-5412358794470590565,0,0,1798721458694330,1798721458694330,NULL,NULL,'ana','{"how":"running"}',NULL,'resume',NULL,0,'running','8f99c181fdf9c5a51113d292a34675a1','8f99c181fdf9c5a51113d292a34675a1',NULL,'570b630815a821603baa0ade39519cca',NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721458917554,1798721458917554,NULL,0,NULL,2,'rows',2,4,NULL,NULL,NULL,'{"rows":2}',NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'e22eaeec6dd5b4c41040c1867413ea28',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7998fe18df971b17017c','work','default','cancel_requested',-5412358794470590565,0,0,1798721458742454,1798721458742454,NULL,NULL,'ana','{"how":"cancel_requested"}',NULL,'resume',NULL,0,'cancel_requested','218d1ce16a7364514a6ffae37ff06315','218d1ce16a7364514a6ffae37ff06315',NULL,'bd66ea969cfcb96ec69ea718bd57a6a0',NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721458917554,1798721458917554,NULL,1,'bo',2,'rows',2,4,NULL,NULL,NULL,'{"rows":2}',NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'f366715a0873a4aa68c3b1d3b480fef0',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed79998ecb763dca2a5815','work','default','needs_review',-5412358794470590565,0,0,1798721458772783,1798721458772783,NULL,NULL,'ana','{"how":"needs_review"}',NULL,'resume',NULL,0,'needs_review','34f0aa7d086ad886d7ef470df7ec44d1','34f0aa7d086ad886d7ef470df7ec44d1',NULL,'dea931753fec221bf5636f71444e7671',NULL,NULL,NULL,1,1,0,'worker-cb5b181d962f',1798721458917554,NULL,602333,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{"rows":4}','The job raised an error. An operator can see it under run 0663ed79998ecb763dca2a5815. An outside effect may or may not have happened. Someone must check, and resolve it.','effect_uncertain',NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b7b07c08bc8b33deeef0cb5a8ad401dd',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed7999d29a04427548229e','work','default','completed',-5412358794470590565,0,0,1798721458787912,1798721458787912,NULL,NULL,'ana','{"how":"completed"}',NULL,'resume',NULL,0,'completed','e92b97b59917e1f738670cfa88dd9020',NULL,NULL,'b8bdcc8ed8d635b93c514a13e883eac8',NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721458917554,1798721458917554,676881,0,NULL,5,'rows',4,4,NULL,NULL,NULL,'{"rows":4}',NULL,NULL,1798721459745409,630720000000000,630720000000000,630720000000000,630720000000000,2429441459745409,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'abfd3529e3b18755a761ff86deec0b0a',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed799a1a6dc15ac922fae8','work','default','failed',-5412358794470590565,0,0,1798721458813077,1798721458813077,NULL,NULL,'ana','{"how":"failed"}',NULL,'resume',NULL,0,'failed','b51a1acc02b5be0d9285ab5a2b5a881b',NULL,NULL,'6d3ee1bf35df2155d3de43922239bf03',NULL,NULL,NULL,1,1,0,'worker-cb5b181d962f',1798721458917554,NULL,61912,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The job raised an error. An operator can see it under run 0663ed799a1a6dc15ac922fae8.','error',1798721459363426,630720000000000,630720000000000,630720000000000,630720000000000,2429441459363426,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'a0e7f2b8d5ee40308e113cddfc29c995',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed799aeb7e75c3ed364fd6','work','default','timed_out',-5412358794470590565,0,0,1798721458859898,1798721458859898,NULL,NULL,'ana','{"how":"timed_out"}',NULL,'resume',500000,0,'timed_out','26fe9fbdb4b767a5d2954336970e2e97',NULL,NULL,'f08d7141cc5d08525d354802ee812742',NULL,NULL,NULL,1,0,0,'worker-cb5b181d962f',1798721458917554,NULL,534159,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The run used up its time budget.','budget',1798721459560443,630720000000000,630720000000000,630720000000000,630720000000000,2429441459560443,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'4d9b107d944a4f772c4a4f5d13ca9082',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed799bb01146d198af6898','work','default','cancelled',-5412358794470590565,0,0,1798721458989465,1798721518989465,NULL,NULL,'ana','{"how":"cancelled"}',NULL,'resume',NULL,0,'cancelled','7974da7bb5129afb0ade986761129db0',NULL,NULL,'d5f4f80af64d2896117e1807558b9234',NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,1,'bo',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'Cancelled. What the run had committed stays.','cancelled',1798721459091822,630720000000000,630720000000000,630720000000000,630720000000000,2429441459091822,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'234b1e55bd242433f07f3c6bae04d195',NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed79ba3a21cdc623613f23','limited','default','pending',2904974687735696313,0,1,1798721460911011,1798721460911011,NULL,NULL,NULL,'{"name":"held back","account":1}',NULL,'resume',NULL,0,'held back','65efaf722a586d37b1a61e732d9a4c88','65efaf722a586d37b1a61e732d9a4c88','22e76cabb5eac9fa74fd8dda4d1d7961',NULL,NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'job',NULL,NULL,NULL);
INSERT INTO "tenure_runs" VALUES('0663ed79bacef0cc26a74bb95c','work','default','pending',-5412358794470590565,0,1,1798721460949605,1798721460949605,NULL,NULL,'ana','{"how":"pending"}',NULL,'resume',NULL,0,'pending','635d0889b3ea532e4c7be88b24842bb7','635d0889b3ea532e4c7be88b24842bb7',NULL,'f425619d29a527afb69469fbede2abf3',NULL,NULL,NULL,0,0,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,630720000000000,630720000000000,630720000000000,630720000000000,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'7d566307b9fe34e4aa3aba2f2e5ed2a6',NULL,'job',NULL,NULL,NULL);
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
INSERT INTO "tenure_schedules" VALUES('yearly','answer','@yearly','UTC',1798721431423269,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,'stored','ana',NULL,'{"name":"tick"}',NULL,'{"owner": "ana"}','0663ed77f6a5723e5f23cce339',1,0);
CREATE TABLE tenure_signals (
	run_id VARCHAR(32) NOT NULL, 
	name_hash VARCHAR(32) NOT NULL, 
	value TEXT, 
	at BIGINT, 
	received BIGINT, 
	PRIMARY KEY (run_id, name_hash)
);
INSERT INTO "tenure_signals" VALUES('0663ed780001bd2d6619040d09','ad1de89d3780eddaa1e22c9acedabd1a','true',1798721432089304,1);
INSERT INTO "tenure_signals" VALUES('0663ed77fef26144f6751407f1','b75761f9fcd2e1e557ca5ae60ba28818','true',1798721457845301,NULL);
INSERT INTO "tenure_signals" VALUES('0663ed790d55a7d025cf91aa1d','b75761f9fcd2e1e557ca5ae60ba28818','1',1798721459931444,NULL);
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
INSERT INTO "tenure_stages" VALUES(1,'0663ed77ed52096788f0a67da2',1,'children',1798721449578090,1798721449879662);
INSERT INTO "tenure_stages" VALUES(2,'0663ed77ffa43b4d974f9af413',1,'parts',1798721450536165,1798721451673447);
INSERT INTO "tenure_stages" VALUES(3,'0663ed77ffa43b4d974f9af413',2,'parts',1798721454094383,1798721454802742);
INSERT INTO "tenure_stages" VALUES(4,'0663ed7809e0087187c2e64a21',2,'rows',1798721456433263,1798721456778283);
INSERT INTO "tenure_stages" VALUES(5,'0663ed7809a2aeeef73f796c19',2,'rows',1798721456312422,1798721456834895);
INSERT INTO "tenure_stages" VALUES(6,'0663ed77ffa43b4d974f9af413',3,'parts',1798721456889996,1798721457076670);
INSERT INTO "tenure_stages" VALUES(7,'0663ed79998ecb763dca2a5815',1,'rows',1798721459065408,1798721459368110);
INSERT INTO "tenure_stages" VALUES(8,'0663ed7999d29a04427548229e',1,'rows',1798721459026971,1798721459468269);
CREATE TABLE tenure_tags (
	tag VARCHAR(255) NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	PRIMARY KEY (tag, run_id)
);
INSERT INTO "tenure_tags" VALUES('shop:7','0663ed77e1e4af4fa4fcb8e930');
INSERT INTO "tenure_tags" VALUES('ä','0663ed77e1e4af4fa4fcb8e930');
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
INSERT INTO "tenure_waits" VALUES('0663ed77e1e4af4fa4fcb8e930','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed77edae56c5dcd2742901','[{"kind":"time","name":"later","until":2429441449493621}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed77ec22e906093be01691','[{"kind":"children","name":"child","until":null,"children":["0663ed790d6ac4953d80cba4d0"],"unwatched":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed77ed52096788f0a67da2','[{"kind":"map","name":"children","until":null,"tolerate":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed77ee25ec35e6f4349de3',NULL,'completed','completed',NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed77fe622f397d224257cf','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed780001bd2d6619040d09','[{"kind":"first","name":"late","until":2429441451679790,"signals":["never"],"signals_seen":1,"children":["0663ed792a91dd00dbd9ce0368"],"message":true}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed7803217ccb15cb94481e','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed7804e4ad4adf6de74919','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed7804626c3f03301980ee',NULL,'failed','failed','failure','Turned down',NULL);
INSERT INTO "tenure_waits" VALUES('0663ed790d55a8d025cf91aa1d','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed790d6ac4953d80cba4d0','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed79116613c6fe8a612e70','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed792a91dd00dbd9ce0368','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed780918f83348ef730dc6','[{"kind":"message","name":"message","until":null}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed7809e0087187c2e64a21','[{"kind":"signal","name":"go","until":null,"signals_seen":0}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed77ffa43b4d974f9af413','[{"kind":"room","name":"parts","until":1798721461076420}]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenure_waits" VALUES('0663ed7803666d90e488e3b282',NULL,'cancelled','cancelled','cancelled','Cancelled. What had an undo was undone, and the rest stays.',NULL);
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
INSERT INTO "tenure_workers" VALUES('worker-cb5b181d962f','host',16556,'{"work": {"name": "work"}, "answer": {"name": "answer"}, "parent": {"name": "parent"}, "settle": {"name": "settle"}, "pay": {"name": "pay"}, "stray": {"name": "stray"}, "order": {"name": "order"}, "chat": {"name": "chat"}, "choose": {"name": "choose"}, "part": {"name": "part"}, "spread": {"name": "spread"}, "export": {"name": "export"}, "limited": {"name": "limited"}}','[]',30000000,1798721447046042,1798721447046042,0,NULL,NULL,'[{"name": "account", "rate": [100, 3600], "concurrency": 1, "per": "{account}", "own": false, "jobs": ["limited"]}]');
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
CREATE INDEX tenure_limit_locks_expires ON tenure_limit_locks (expires_at) WHERE expires_at IS NOT NULL;
COMMIT;
