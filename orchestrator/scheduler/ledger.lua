-- Every transition of the ledger. Redis runs one at a time, on its own clock. See ledger.py.
--
--   sweeps                 sorted set: name -> when it was retired, or +inf
--   sweep:NAME             JSON: a SweepStatus
--     :scored, :unscored   bitmaps of the closed trials, by number
--     :taken               bitmap: closed, leased, or waiting in :again
--     :again               sorted set: number -> when it may be tried again
--     :owners              hash: number -> attempt
--     :failures            hash: number -> how many attempts failed
--     :lost                hash: number -> the leases that expired, by attempt
--     :spending            hash: attempt -> dollars counted so far
--   leases, deadlines      hash: attempt -> Lease; sorted set: attempt -> expiry
--   load                   hash: the sum of the leases' loads
--   workers, heard         hash: name -> Advert; sorted set: name -> last beat
--   throttles              hash: model -> the cap set at its last rate limit

local request = cjson.decode(ARGV[1])
local timing = request.timing
local clock = redis.call('TIME')
local now = clock[1] + math.floor(clock[2] / 1000) / 1000
local KEPT_SECONDS = 3600
local PARTS = { 'scored', 'unscored', 'taken', 'again', 'owners', 'failures', 'lost', 'spending' }

local function call(command, key, ...) return redis.call(command, KEYS[1] .. key, ...) end
local function part(sweep, name) return 'sweep:' .. sweep.name .. ':' .. name end
local function decode(json) return json and cjson.decode(json) or nil end
local function add(counts, key, amount) counts[key] = (counts[key] or 0) + amount end
local function flag(key, value, seconds) call('SET', key, value, 'PX', math.ceil(seconds * 1000)) end

local function pairs_of(flat)
  local map = {}
  for i = 1, #flat, 2 do map[flat[i]] = flat[i + 1] end
  return map
end

local function wake_scheduler()
  if call('LLEN', 'wake') == 0 then call('RPUSH', 'wake', 1) end
end

-- Sweeps are decoded once, changed in place, and written back when the script ends.
local sweeps, changed = {}, {}

local function find(name)
  sweeps[name] = sweeps[name] or decode(call('GET', 'sweep:' .. name))
  return sweeps[name]
end

local function edit(name)
  changed[name] = find(name)
  return changed[name]
end

local function over_budget(sweep) return sweep.budget_usd and sweep.spent_usd >= sweep.budget_usd end

local function save(sweep)
  local done = sweep.scored + sweep.unscored
  if done == sweep.total then
    sweep.state, sweep.reason = 'done', nil
  elseif sweep.state == 'running' and over_budget(sweep) then
    sweep.state = 'paused'
    sweep.reason = string.format('Its budget of $%g is spent.', sweep.budget_usd)
  end
  if sweep.state == 'running' or sweep.running > 0 then
    sweep.ended_at = nil
  elseif not sweep.ended_at then
    sweep.ended_at = now
    call('PUBLISH', 'ended', sweep.name)
  end
  call('SET', 'sweep:' .. sweep.name, cjson.encode(sweep))
end

local function is_closed(sweep, number)
  return call('GETBIT', part(sweep, 'scored'), number) == 1
    or call('GETBIT', part(sweep, 'unscored'), number) == 1
end

local function lost_leases(sweep, number)
  return decode(call('HGET', part(sweep, 'lost'), number)) or {}
end

local function note_lost(sweep, number, attempt, lease)
  local lost = lost_leases(sweep, number)
  lost[attempt] = lease
  call('HSET', part(sweep, 'lost'), number, cjson.encode(lost))
  add(sweep.errors, 'infra_error', lease and 1 or -1)
end

local function shift_load(sweep, lease, sign)
  sweep.running = sweep.running + sign
  add(sweep.queued_by_model, lease.model, -sign)
  for counter, amount in pairs(lease.load) do
    if call('HINCRBY', 'load', counter, sign * amount) == 0 then call('HDEL', 'load', counter) end
  end
end

local function renew(lease)
  call('HSET', 'leases', lease.attempt, cjson.encode(lease))
  call('ZADD', 'deadlines', now + timing.lease, lease.attempt)
end

local function take(lease)
  local sweep = edit(lease.sweep)
  call('ZADD', 'sweeps', '+inf', sweep.name)
  call('SETBIT', part(sweep, 'taken'), lease.number, 1)
  call('ZREM', part(sweep, 'again'), lease.number)
  call('HSET', part(sweep, 'owners'), lease.number, lease.attempt)
  shift_load(sweep, lease, 1)
  renew(lease)
end

local function release(lease)
  local sweep = edit(lease.sweep)
  call('HDEL', part(sweep, 'owners'), lease.number)
  call('HDEL', 'leases', lease.attempt)
  call('ZREM', 'deadlines', lease.attempt)
  shift_load(sweep, lease, -1)
  wake_scheduler()
  return sweep
end

local function queue_again(sweep, lease, delay)
  call('ZADD', part(sweep, 'again'), now + delay, lease.number)
end

local function close(sweep, lease, kind)
  call('SETBIT', part(sweep, kind), lease.number, 1)
  call('HDEL', part(sweep, 'failures'), lease.number)
  call('HDEL', part(sweep, 'lost'), lease.number)
  add(sweep, kind, 1)
  add(sweep.queued_by_model, lease.model, -1)
  add(sweep, 'done_since_opening', 1)
  sweep.trials_per_minute = 60 * sweep.done_since_opening / math.max(now - sweep.opened_at, 0.001)
end

local function count_spending(sweep, lease)
  if lease.spent_usd == 0 then return end
  local more = lease.spent_usd - (call('HGET', part(sweep, 'spending'), lease.attempt) or 0)
  if more > 0 then
    call('HSET', part(sweep, 'spending'), lease.attempt, lease.spent_usd)
    add(edit(sweep.name), 'spent_usd', more)
  end
end

-- Renews a lease. One that expired or was forgotten is granted anew if its trial is still free.
local function hold(lease)
  local sweep = find(lease.sweep)
  if not sweep then return call('EXISTS', 'restored') == 1 and 'lost' or 'unknown' end
  if call('EXISTS', 'settled:' .. lease.attempt) == 1 then return 'lost' end
  count_spending(sweep, lease)
  local owner = call('HGET', part(sweep, 'owners'), lease.number)
  if owner == lease.attempt then
    renew(lease)
  elseif owner or sweep.revision ~= lease.revision or is_closed(sweep, lease.number) then
    return 'lost'
  else
    take(lease)
    if lost_leases(sweep, lease.number)[lease.attempt] then
      note_lost(sweep, lease.number, lease.attempt, nil)
    end
  end
  if sweep.state == 'cancelled' then return 'cancelled' end
  return over_budget(sweep) and 'over_budget' or 'held'
end

-- When no worker at all has been heard for a while, it was Redis that was away, and it may have
-- forgotten things. Nothing is expired or granted until the workers have said what they run.
local function notice_outage()
  local last = call('ZRANGE', 'heard', -1, -1, 'WITHSCORES')[2]
  if last and now - last > timing.silence then
    flag('calm', 1, timing.calm)
    call('DEL', 'restored')
  end
end

local function expire_leases(only_of)
  for _, attempt in ipairs(call('ZRANGEBYSCORE', 'deadlines', '-inf', now)) do
    local lease = decode(call('HGET', 'leases', attempt))
    if not only_of or lease.sweep == only_of then
      local sweep = release(lease)
      if lease.phase ~= 'sent' then note_lost(sweep, lease.number, attempt, lease) end
      queue_again(sweep, lease, 0)
    end
  end
end

local function forget_worker(name)
  call('HDEL', 'workers', name)
  call('ZREM', 'heard', name)
  call('DEL', 'celery:' .. name)
  call('SET', 'roster', clock[1] .. clock[2])
end

local function throttle(model)
  local last = decode(call('HGET', 'throttles', model))
  if last and now - last.at < timing.throttle then return end
  local running = call('HGET', 'load', 'model:' .. model) or 0
  call('HSET', 'throttles', model, cjson.encode({ at = now, cap = math.max(1, running * 0.7) }))
end

-- A cap doubles for every half minute with no rate limit, and is lifted after five minutes.
local function caps()
  local current = {}
  for model, json in pairs(pairs_of(call('HGETALL', 'throttles'))) do
    local last = decode(json)
    if now - last.at < 300 then
      current[model] = math.floor(last.cap * 2 ^ ((now - last.at) / 30))
    end
  end
  return current
end

local function view(names)
  local found = {}
  for _, name in ipairs(names) do found[name] = find(name) end
  return {
    now = now,
    sweeps = found,
    load = pairs_of(call('HGETALL', 'load')),
    heard = pairs_of(call('ZRANGE', 'heard', 0, -1, 'WITHSCORES')),
    throttled = caps(),
  }
end

local operations = {}

function operations.open()
  local sweep, earlier = request.sweep, find(request.sweep.name)
  if earlier and earlier.running > 0 and earlier.revision ~= sweep.revision then return false end
  sweeps[sweep.name], changed[sweep.name] = sweep, sweep
  sweep.opened_at, sweep.ended_at = now, nil
  if earlier then sweep.spent_usd = math.max(sweep.spent_usd, earlier.spent_usd) end
  for _, each in ipairs({ 'again', 'failures' }) do call('DEL', part(sweep, each)) end
  if earlier and earlier.revision ~= sweep.revision then call('DEL', part(sweep, 'lost')) end
  for i, kind in ipairs({ 'scored', 'unscored' }) do call('SET', part(sweep, kind), ARGV[i + 1]) end
  local function key(name) return KEYS[1] .. part(sweep, name) end
  redis.call('BITOP', 'OR', key('taken'), key('scored'), key('unscored'))
  for _, attempt in ipairs(call('HVALS', part(sweep, 'owners'))) do
    local lease = decode(call('HGET', 'leases', attempt))
    call('SETBIT', part(sweep, 'taken'), lease.number, 1)
    sweep.running = sweep.running + 1
    add(sweep.queued_by_model, lease.model, -1)
    -- The archive may be ahead of a running attempt, which is left to close its own trial.
    for _, kind in ipairs({ 'scored', 'unscored' }) do
      if call('SETBIT', part(sweep, kind), lease.number, 0) == 1 then
        add(sweep, kind, -1)
        add(sweep.queued_by_model, lease.model, 1)
      end
    end
  end
  call('ZADD', 'sweeps', '+inf', sweep.name)
  if request.restoring then flag('calm', 1, timing.calm) end
  wake_scheduler()
  return true
end

function operations.stop()
  local sweep = edit(request.name)
  if sweep and sweep.state ~= 'done' then sweep.state, sweep.reason = request.state, nil end
end

function operations.give_up()
  local sweep = edit(request.name)
  if sweep and sweep.state == 'running' and sweep.opened_at == request.opened_at then
    sweep.state, sweep.reason = 'paused', request.reason
  end
end

function operations.hold_still()
  local sweep = edit(request.name)
  if sweep and sweep.running > 0 then return false end
  if sweep then sweep.state = 'paused' end
  return true
end

function operations.block()
  local sweep = edit(request.name)
  if sweep then sweep.blocked = request.reason end
end

function operations.refuse()
  local sweep = edit(request.name)
  if sweep then sweep.refused[request.key] = request.reason end
end

function operations.retire()
  local sweep = find(request.name)
  if sweep and sweep.ended_at then call('ZADD', 'sweeps', now, sweep.name) end
  for _, name in ipairs(call('ZRANGEBYSCORE', 'sweeps', '-inf', now - KEPT_SECONDS)) do
    for _, each in ipairs(PARTS) do call('DEL', part({ name = name }, each)) end
    call('DEL', 'sweep:' .. name)
    call('ZREM', 'sweeps', name)
  end
end

function operations.survey()
  local leader = call('GET', 'scheduler')
  if leader and leader ~= request.worker then return false end
  flag('scheduler', request.worker, timing.silence)
  notice_outage()
  local calm = call('EXISTS', 'calm') == 1
  if not calm then
    expire_leases()
    for _, name in ipairs(call('ZRANGEBYSCORE', 'heard', '-inf', now - 4 * timing.lease)) do
      forget_worker(name)
    end
  end
  local survey = view(call('ZRANGEBYSCORE', 'sweeps', '+inf', '+inf'))
  survey.calm, survey.new_term, survey.due = calm, not leader, {}
  survey.restored, survey.roster = call('EXISTS', 'restored') == 1, call('GET', 'roster') or ''
  for name, sweep in pairs(survey.sweeps) do
    for _, number in ipairs(call('ZRANGEBYSCORE', part(sweep, 'again'), '-inf', now)) do
      call('ZREM', part(sweep, 'again'), number)
      call('SETBIT', part(sweep, 'taken'), number, 0)
      survey.due[name] = survey.due[name] or {}
      table.insert(survey.due[name], tonumber(number))
    end
  end
  return survey
end

function operations.grant()
  local granted = {}
  if call('GET', 'scheduler') ~= request.worker then return granted end
  for _, lease in ipairs(request.leases) do
    local sweep = find(lease.sweep)
    if sweep and sweep.state == 'running' and sweep.revision == lease.revision
      and call('GETBIT', part(sweep, 'taken'), lease.number) == 0 then
      take(lease)
      granted[lease.attempt] = true
    end
  end
  return granted
end

function operations.start()
  local lease = decode(call('HGET', 'leases', request.attempt))
  if not lease then return false end
  local sweep = find(lease.sweep)
  local lost = lost_leases(sweep, lease.number)
  local used = call('HGET', part(sweep, 'failures'), lease.number) or 0
  for _ in pairs(lost) do used = used + 1 end
  lease.phase = 'setup'
  renew(lease)
  return {
    cancelled = sweep.state == 'cancelled',
    queue_seconds = now - sweep.opened_at,
    budgeted = sweep.budget_usd ~= nil,
    attempts_left = sweep.max_attempts - used,
    lost = lost,
  }
end

function operations.hold() return hold(request.lease) end

function operations.beat()
  notice_outage()
  local name, reply = request.worker, { verdicts = {}, followed = {} }
  local last = call('ZSCORE', 'heard', name)
  call('ZADD', 'heard', now, name)
  if call('HGET', 'workers', name) ~= request.advert or now - (last or 0) > timing.silence then
    call('HSET', 'workers', name, request.advert)
    call('SET', 'roster', clock[1] .. clock[2])
    wake_scheduler()
  end
  for _, lease in ipairs(request.leases) do
    reply.verdicts[lease.attempt] = hold(lease)
    reply.followed[lease.attempt] = call('EXISTS', 'followed:' .. lease.attempt) == 1 or nil
  end
  for _, model in ipairs(request.rate_limited) do throttle(model) end
  return reply
end

local function still_holds(lease)
  local verdict = hold(lease)
  if verdict == 'unknown' then error({ err = 'ERR the ledger is being rebuilt' }) end
  return verdict ~= 'lost'
end

-- The first finished attempt to be named by a lease's holder is the trial's result, for good.
function operations.claim()
  if not still_holds(request.lease) then return false end
  local key = 'winner:' .. request.lease.sweep .. ':' .. request.lease.trial
  call('SET', key, request.finished, 'NX', 'EX', KEPT_SECONDS)
  return call('GET', key)
end

function operations.settle()
  local lease, ending = request.lease, request.ending
  if not still_holds(lease) then return end
  local sweep = release(lease)
  -- A beat that set out before this must not take the lease again.
  flag('settled:' .. lease.attempt, 1, 4 * timing.lease)
  call('HDEL', part(sweep, 'spending'), lease.attempt)
  if request.error then add(sweep.errors, request.error, 1) end
  if ending == 'returned' or ending == 'deferred' then
    queue_again(sweep, lease, ending == 'deferred' and timing.silence or 0)
  elseif ending == 'failed' then
    local failures = call('HINCRBY', part(sweep, 'failures'), lease.number, 1)
    queue_again(sweep, lease, math.min(timing.backoff * 3 ^ (failures - 1), 300))
  else
    close(sweep, lease, ending)
    if ending == 'scored' then call('DEL', 'winner:' .. lease.sweep .. ':' .. lease.trial) end
  end
end

function operations.leave()
  forget_worker(request.worker)
  flag('left:' .. request.worker, 1, 4 * timing.lease)
  for _, json in ipairs(call('HVALS', 'leases')) do
    local lease = decode(json)
    if lease.worker == request.worker and lease.phase == 'sent' then
      queue_again(release(lease), lease, 0)
    end
  end
  if call('GET', 'scheduler') == request.worker then call('DEL', 'scheduler') end
end

function operations.view()
  -- A stopped sweep must come to its end even when no worker is left to expire its leases.
  local sweep = request.name and find(request.name)
  if sweep and sweep.state ~= 'running' then expire_leases(sweep.name) end
  return view(request.name and { request.name } or call('ZRANGE', 'sweeps', 0, -1))
end

-- A beat or a survey that set out before its worker left must not bring it back.
if request.worker and call('EXISTS', 'left:' .. request.worker) == 1 then
  return redis.error_reply('ERR this worker has left')
end
local reply = operations[request.operation]()
for _, sweep in pairs(changed) do save(sweep) end
return cjson.encode(reply or false)
