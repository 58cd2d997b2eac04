openapi: 3.0.3
info:
  title: tomcast node
  version: "1"
  description: >-
    One totally ordered log with topics, and locks, served by every node of a group. http.md and events.md explain the
    behaviour and the limits. Later releases may add fields to any response.
servers:
  - url: http://127.0.0.1:8001
security:
  - token: []
  - {}
paths:
  /v1/messages:
    post:
      operationId: postMessage
      summary: Append one message. It needs the write scope.
      parameters:
        - $ref: "#/components/parameters/PostTopics"
        - $ref: "#/components/parameters/IfLastIndex"
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/KeySince"
        - $ref: "#/components/parameters/KeyTTL"
      requestBody:
        description: The payload, of up to 16 MiB. Its content type is ignored.
        content:
          "*/*": {schema: {type: string, format: binary}}
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        "412": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: readMessages
      summary: Read or follow the log, as lines of JSON or as server-sent events.
      security: [{token: []}, {session: []}, {}]
      parameters:
        - name: topic
          in: query
          description: Only the messages that have one of these topics.
          schema: {type: array, maxItems: 64, items: {$ref: "#/components/schemas/TopicName"}}
        - {name: after, in: query, description: "Start after this index, or now.", schema: {type: string, pattern: "^([0-9]+|now)$"}}
        - {name: last, in: query, description: Start with this many messages from the end., schema: {type: integer, format: int64, minimum: 0}}
        - {name: since, in: query, description: Exclude the messages before this time., schema: {type: string, format: date-time}}
        - {name: limit, in: query, description: Stop after this many messages., schema: {type: integer, format: int64, minimum: 0}}
        - {name: follow, in: query, description: Wait for new messages. It is the default for server-sent events., schema: {type: boolean}}
        - {name: encoding, in: query, description: A payload that does not fit is sent in base64., schema: {type: string, enum: [base64, text, json]}}
        - $ref: "#/components/parameters/Stale"
        - {name: heartbeat, in: query, description: Send an empty line every half second while idle., schema: {type: boolean}}
        - {name: end, in: query, description: End a complete stream with an End line., schema: {type: boolean}}
        - {name: group, in: query, description: Fail unless this is still the group's ID., schema: {type: string}}
        - {name: Last-Event-ID, in: header, description: Overrides the start., schema: {$ref: "#/components/schemas/Index"}}
      responses:
        "200":
          description: Each non-empty line, or the data of each event, is a StreamLine. An event's ID is its message's index.
          headers:
            Tomcast-Group: {required: true, description: The group's ID., schema: {type: string}}
            Tomcast-After: {required: true, description: The index after which the stream starts., schema: {$ref: "#/components/schemas/Index"}}
          content:
            application/x-ndjson: {schema: {type: array, items: {$ref: "#/components/schemas/StreamLine"}}}
            text/event-stream: {schema: {type: array, items: {$ref: "#/components/schemas/StreamLine"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/batches:
    post:
      operationId: postBatch
      summary: Append a message for each line, all or none, at consecutive indexes. It needs the write scope.
      parameters:
        - $ref: "#/components/parameters/PostTopics"
        - $ref: "#/components/parameters/IfLastIndex"
        - {name: encoding, in: query, description: Decode each line., schema: {type: string, enum: [base64]}}
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/KeySince"
        - $ref: "#/components/parameters/KeyTTL"
      requestBody:
        required: true
        description: Up to 65,536 lines. The content type is ignored.
        content:
          "*/*": {schema: {type: string, format: binary}}
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        "412": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics:
    get:
      operationId: listTopics
      summary: List topics in order of name.
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - {name: after, in: query, description: The previous page's next., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000}}
        - $ref: "#/components/parameters/Stale"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [topics]
                properties:
                  topics: {type: array, items: {$ref: "#/components/schemas/Topic"}}
                  next: {$ref: "#/components/schemas/TopicName"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/TopicName"}}
    get:
      operationId: getTopic
      summary: Get a topic's last index, which is 0 if it has no message.
      parameters:
        - $ref: "#/components/parameters/Stale"
      responses:
        "200":
          description: The topic.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Topic"}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: forgetTopic
      summary: Reset a topic's last index to 0. Its messages stay. It needs the admin scope.
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/KeySince"
        - $ref: "#/components/parameters/KeyTTL"
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        default: {$ref: "#/components/responses/Error"}
  /v1/locks:
    get:
      operationId: getLock
      summary: Describe a lock.
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The lock. It has a token only while it is held.
          content:
            application/json:
              schema:
                type: object
                required: [waiting]
                properties:
                  token: {type: integer, format: int64}
                  owner: {type: string}
                  waiting: {type: integer}
                  recovering: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /v1/locks/acquire:
    post:
      operationId: acquireLock
      summary: Acquire a lock, or join its wait queue.
      requestBody: {$ref: "#/components/requestBodies/Lease"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        default: {$ref: "#/components/responses/Error"}
  /v1/locks/renew:
    post:
      operationId: renewLease
      summary: Renew a lease, whether it holds the lock or waits.
      requestBody: {$ref: "#/components/requestBodies/Lease"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        default: {$ref: "#/components/responses/Error"}
  /v1/locks/release:
    post:
      operationId: releaseLease
      summary: Release a lease.
      requestBody: {$ref: "#/components/requestBodies/Lease"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        default: {$ref: "#/components/responses/Error"}
  /v1/session:
    parameters:
      - {name: Origin, in: header, required: true, description: An origin that --allow-origin names., schema: {type: string}}
    post:
      operationId: startSession
      summary: Trade a web page's read token for a cookie.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: endSession
      summary: Delete the cookie.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: getStatus
      summary: Describe this node and its group.
      responses:
        "200":
          description: The main fields are listed here, and the Go type tomcast.Status documents all.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/members/{id}:
    delete:
      operationId: removeMember
      summary: Remove a voter. It needs the admin scope.
      parameters:
        - {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/NodeID"}}
      responses:
        "200": {$ref: "#/components/responses/OK"}
        default: {$ref: "#/components/responses/Error"}
  /v1/recover:
    post:
      operationId: recoverGroup
      summary: Make this node the only voter of a new group, which may lose messages. It needs the admin scope.
      parameters:
        - {name: group, in: query, required: true, description: "The group's ID, from the status.", schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/OK"}
        default: {$ref: "#/components/responses/Error"}
  /v1/backup:
    get:
      operationId: getBackup
      summary: Download all that this node stores. It needs the admin scope.
      parameters:
        - {name: end, in: query, description: Append a footer of 24 bytes., schema: {type: boolean}}
      responses:
        "200":
          description: The backup, followed by the trailer Tomcast-Index.
          content:
            application/octet-stream: {schema: {type: string, format: binary}}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: checkHealth
      summary: Succeeds while the node runs.
      security: []
      responses:
        "200": {$ref: "#/components/responses/OK"}
        default: {$ref: "#/components/responses/Error"}
  /readyz:
    get:
      operationId: checkReadiness
      summary: Succeeds while the node can send and read.
      security: []
      responses:
        "200": {$ref: "#/components/responses/OK"}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics.
      parameters:
        - {name: "name[]", in: query, schema: {type: array, items: {type: string}}}
      responses:
        "200":
          description: The metrics.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Required if the node has tokens.}
    session: {type: apiKey, in: header, name: Cookie, description: The cookie that /v1/session sets.}
  parameters:
    PostTopics:
      name: topic
      in: query
      schema: {type: array, maxItems: 16, items: {$ref: "#/components/schemas/TopicName"}}
    IfLastIndex:
      name: if_last_index
      in: query
      description: Append only if this is the last index of the only topic, or 0 and it has none. Otherwise the status is 412.
      schema: {$ref: "#/components/schemas/Index"}
    Stale: {name: stale, in: query, description: Read this node's copy without asking the group., schema: {type: boolean}}
    Key: {name: Idempotency-Key, in: header, description: A repeat has no effect and gets the first answer., schema: {type: string, minLength: 1}}
    KeySince:
      name: Idempotency-Since
      in: header
      description: An index that was delivered before the first try. A retry that may be too late then fails with key_expired.
      schema: {$ref: "#/components/schemas/Index"}
    KeyTTL: {name: Idempotency-TTL, in: header, description: "The least time to remember the key, up to 24h.", schema: {$ref: "#/components/schemas/Duration"}}
  requestBodies:
    Lease:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [name]
            additionalProperties: false
            properties:
              name: {type: string}
              id: {type: string}
              owner: {type: string}
              ttl: {$ref: "#/components/schemas/Duration"}
              wait: {$ref: "#/components/schemas/Duration"}
  responses:
    Receipt:
      description: Delivered. A batch's messages are at consecutive indexes, from this one.
      headers:
        Idempotency-Repeat: {description: The key had been used before., schema: {type: boolean}}
      content:
        application/json:
          schema:
            type: object
            required: [index, timestamp]
            properties:
              index: {$ref: "#/components/schemas/Index"}
              timestamp: {$ref: "#/components/schemas/Timestamp"}
              count: {type: integer, minimum: 1}
    Lease:
      description: The lease holds the lock, with this fencing token. It is empty for a release.
      content:
        application/json:
          schema:
            type: object
            properties:
              id: {type: string}
              token: {type: integer, format: int64}
    Session:
      description: The cookie is set or deleted.
      content:
        application/json:
          schema:
            type: object
            required: [expires_in]
            properties:
              expires_in: {type: integer, description: In seconds.}
    OK:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [ok]
            properties:
              ok: {type: boolean}
    Error:
      description: A failure. Status 503 means that the same request is safe to retry, at this node or another.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Failure"}}
  schemas:
    Index: {type: integer, format: int64, minimum: 0}
    NodeID: {type: integer, format: int64, minimum: 1}
    Timestamp: {type: string, pattern: '^[0-9]+\.[0-9]+$', description: A Lamport time and a node.}
    Duration: {type: string, example: 10s}
    TopicName: {type: string, pattern: "^[A-Za-z0-9._:-]{1,255}$"}
    Topic:
      type: object
      required: [name, last_index]
      properties:
        name: {$ref: "#/components/schemas/TopicName"}
        last_index: {$ref: "#/components/schemas/Index"}
    StreamLine:
      oneOf:
        - $ref: "#/components/schemas/Message"
        - $ref: "#/components/schemas/Failure"
        - $ref: "#/components/schemas/End"
    Message:
      type: object
      description: It has exactly one of data, text and json.
      required: [index, timestamp, sender]
      properties:
        index: {$ref: "#/components/schemas/Index"}
        timestamp: {$ref: "#/components/schemas/Timestamp"}
        time: {type: string, format: date-time, description: Group time. Messages that the first release stored have none.}
        sender: {$ref: "#/components/schemas/NodeID"}
        topics: {type: array, items: {$ref: "#/components/schemas/TopicName"}}
        data: {type: string, format: byte}
        text: {type: string}
        json: {nullable: true, description: Any JSON value.}
    End:
      type: object
      required: [end]
      properties:
        end: {type: boolean}
    Failure:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message, outcome]
          properties:
            code:
              type: string
              enum: [bad_request, unauthorized, forbidden, not_found, method_not_allowed, too_large, unsupported_encoding, key_conflict,
                key_expired, keys_full, condition_failed, topics_full, refused, dropped, lost, group_changed, no_view, observer, stopping,
                busy, timeout, result_unavailable, stalled, internal, lock_busy, lock_waiting, lease_gone, locks_full]
            message: {type: string}
            outcome: {type: string, enum: [not_sent, unknown, delivered]}
            resume: {$ref: "#/components/schemas/Index"}
            last_index: {$ref: "#/components/schemas/Index"}
    Status:
      type: object
      additionalProperties: true
      required: [id, group, ready, role, view, tolerates, index, applied, dropped, nodes]
      properties:
        id: {$ref: "#/components/schemas/NodeID"}
        group: {type: string}
        ready: {type: boolean}
        role: {type: string}
        tolerates: {type: integer}
        index: {$ref: "#/components/schemas/Index"}
        applied: {$ref: "#/components/schemas/Index"}
        dropped: {$ref: "#/components/schemas/Index"}
        view:
          type: object
          additionalProperties: true
          properties:
            epoch: {type: integer, format: int64}
            members: {type: array, nullable: true, items: {$ref: "#/components/schemas/NodeID"}}
            voters: {type: array, nullable: true, items: {$ref: "#/components/schemas/NodeID"}}
        nodes:
          type: array
          items:
            type: object
            additionalProperties: true
            required: [id, role, connected, healthy]
            properties:
              id: {$ref: "#/components/schemas/NodeID"}
              role: {type: string}
              connected: {type: boolean}
              healthy: {type: boolean}
