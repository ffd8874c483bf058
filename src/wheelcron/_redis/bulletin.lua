-- Applies one Posting, and answers with a Reading: see _engine/allotments/bulletin.py.
-- A sheet's field is "party:number". `order` scores each field by the posting that last wrote it.
local head, sheets, order, roster = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local party, call, server, fresh_era = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local known_era, cursor, keep_ms = ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
local own, ended, forgotten = cjson.decode(ARGV[8]), cjson.decode(ARGV[9]), cjson.decode(ARGV[10])

-- A call that was given up may still arrive, after a later one.
if call <= tonumber(redis.call('HGET', head, 'call:' .. party) or 0) then
  return redis.error_reply('a later call has been applied')
end
redis.call('HSET', head, 'call:' .. party, call)

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local era, seq, last_server = unpack(redis.call('HMGET', head, 'era', 'seq', 'server'))
seq = tonumber(seq or 0)
if not era or (server ~= '' and server ~= last_server) or (era == known_era and seq < cursor) then
  era = fresh_era
  redis.call('HSET', head, 'era', era, 'server', server)
end
if era ~= known_era then
  cursor, ended, forgotten = 0, {}, {}
end
if #own + #ended > 0 then
  seq = redis.call('HINCRBY', head, 'seq', 1)
end

local function write(field, text)
  redis.call('HSET', sheets, field, text)
  redis.call('ZADD', order, seq, field)
end

local function is_as_read(other)
  return tonumber(redis.call('ZSCORE', order, other .. ':0') or 0) <= cursor
end

for _, sheet in ipairs(own) do
  write(party .. ':' .. sheet[1], sheet[2])
end
for _, header in ipairs(ended) do
  if is_as_read(header[1]) then
    write(header[1] .. ':0', header[2])
  end
end
for _, other in ipairs(forgotten) do
  if is_as_read(other) then
    for _, field in ipairs(redis.call('HKEYS', sheets)) do
      if field:sub(1, #other + 1) == other .. ':' then
        redis.call('HDEL', sheets, field)
        redis.call('ZREM', order, field)
      end
    end
    redis.call('HDEL', roster, other)
    redis.call('HDEL', head, 'call:' .. other)
  end
end
redis.call('HSET', roster, party, string.format('%d', now))

local news = {}
for _, field in ipairs(redis.call('ZRANGEBYSCORE', order, '(' .. cursor, '+inf')) do
  if field:sub(1, #party + 1) ~= party .. ':' then
    news[#news + 1] = {field, redis.call('HGET', sheets, field) or '[]'}
  end
end
for _, key in ipairs(KEYS) do
  redis.call('PEXPIRE', key, keep_ms)
end
return {era, seq, now, news, redis.call('HGETALL', roster)}
