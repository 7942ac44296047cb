# What generated prompts are made of, by the name that the key "language" takes.
# A <slot> in a sentence stands for any of that slot's words. Any change here changes the requests that a seed gives.

# Only common words, which nearly every vocabulary holds as one token each.
english:
  spread: 1
  worst-ratio: 1
  question: ". Please explain in detail what all of this means for the people involved."
  sentences:
    - " The <person> <did> the <quality> <thing> before the <event> began."
    - " After the <event>, our <person> <did> a <quality> <thing> near the <place>."
    - " Nobody at the <place> knew why the <thing> was so <quality> that <time>."
    - " We should <do> the <thing> first, because the <person> needs it this <time>."
    - " If the <thing> is too <quality>, ask the <person> to <do> it again."
    - " Last <time> a <person> from the <place> <did> every <thing> <manner>."
    - " It is hard to <do> a <quality> <thing> without help from the <person>."
    - " The <thing> that we <did> during the <event> is still at the <place>."
    - " One <person> said that the <event> had made the <place> more <quality>."
    - " They <manner> <did> the <thing> and then walked back to the <place>."
    - " Why would a <person> <do> the <thing> so long after the <event>?"
    - " Each <time>, the <person> and the <person> meet to <do> the <thing>."
    - " Although the <place> was <quality>, the <event> went on all <time>."
    - " There is a <quality> <thing> in the <place> which no <person> can <do>."
    - " Most people <do> their <thing> <manner> when the <event> is over."
    - " My <person> wrote that the <thing> would be ready by next <time>."
    - " This <quality> <thing> shows how the <place> changed after the <event>."
    - " When the <person> arrived, someone had already <did> the <thing>."
    - " You can <do> the <thing> at the <place> or wait for the <event>."
    - " In the end the <person> <did> both the <thing> and the <thing>."
  words:
    person: teacher doctor farmer driver manager student writer nurse pilot lawyer builder guide judge worker friend neighbor
      captain designer scientist customer partner director reporter painter leader brother sister visitor
    thing: report letter map bridge plan machine table picture budget contract model window boat camera book list record system
      design schedule package message road wall door roof truck chart document program tool sample story question method box key
      signal network battery
    place: station market library harbor school office village garden factory museum hospital farm river city kitchen hotel bank
      park valley theater store coast church court
    event: meeting storm festival journey trial concert lesson season debate harvest race project survey visit conference flood
      game test review ceremony
    quality: large small new simple strange quiet useful heavy modern famous narrow bright careful complex common strong cheap
      clear dark warm popular difficult valuable stable
    did: checked moved found changed opened studied described repaired finished measured tested shared replaced ordered cleaned
      reviewed prepared delivered improved noticed
    do: check move find change open study describe repair finish measure test share replace order clean review prepare deliver
      improve explain
    manner: quickly slowly carefully quietly easily finally simply rarely usually suddenly
    time: morning evening week month year summer winter spring night weekend

# Small Python functions with English comments.
code:
  spread: 1.5
  worst-ratio: 1.2
  question: "\n\nReview this code, explain what it does and suggest how to improve it."
  sentences:
    - "\n\ndef <verb>_<noun>(self, <noun>, <noun>=None):\n    return self.<noun>.<verb>(<noun>)"
    - "\n\ndef <verb>(<list>):\n    for <noun> in <list>:\n        if <noun>.<state>:\n            yield <noun>"
    - "\n\n# We <verb> the <noun> here because the <noun> may be <state>.\n<noun> = <verb>(<noun>, <digit>)"
    - "\n\nclass <class>(<class>):\n    def <verb>(self):\n        self.<list> = list(self.<list>)"
    - "\n\ntry:\n    <noun> = <noun>.<verb>(<noun>)\nexcept <class> as error:\n    log.warning(error)"
    - "\n\nif len(<list>) > <digit> and not <noun>.<state>:\n    raise <class>(<noun>)"
    - "\n\nwith open(<noun>.path) as file:\n    <list> = <verb>(file, <noun>)"
    - "\n\nwhile <noun> is not None:\n    <list>.append(<noun>)\n    <noun> = <noun>.next"
    - "\n\n# Keep only the <list> that are still <state>.\n<list> = [x for x in <list> if x.<state>]"
    - "\n\nasync def <verb>(<noun>):\n    <noun> = await <noun>.<verb>(timeout=<digit>)\n    return <noun>"
    - "\n\nfrom <noun>.<list> import <class>, <verb>"
    - "\n\ndef test_<verb>():\n    assert <verb>(<noun>, <digit>) is <noun>.<noun>"
  words:
    noun: user item value key node name data path index result request config buffer cache client token record state size task
      event message table query file line block model source target
    list: items values keys nodes names files lines users results events rows tasks options fields
    verb: get set load save read write parse update find build check send open create remove add run filter sort format
    state: valid active empty ready closed missing done open
    class: Error Client Config Node Request Response Model Parser Handler Session Table Task
    digit: 1 2 3 4 5 6 7 8 9

# Chinese words of two characters, which take from one token to six, depending on the vocabulary.
cjk:
  spread: 3
  worst-ratio: 3
  question: "。请你详细说明以上内容对于相关人员有何意义。"
  sentences:
    - "<time>，<person>在<place><verb>了一份<quality>的<thing>。"
    - "<event>结束以后，我们的<person><manner><verb>了<thing>。"
    - "<place>里没有人知道这个<thing>为何如此<quality>。"
    - "我们应该先<verb><thing>，因为<person><time>需要它。"
    - "如果<thing>过于<quality>，就请<person>重新<verb>一次。"
    - "一位来自<place>的<person><manner><verb>了所有<thing>。"
    - "没有<person>的帮助，很难<verb>这样<quality>的<thing>。"
    - "<event>期间<verb>的<thing>现在仍然放在<place>。"
    - "<person>认为，这次<event>让<place>变得更加<quality>。"
    - "他们<manner><verb>了<thing>，然后一起回到<place>。"
    - "虽然<place>十分<quality>，<event>还是持续到了<time>。"
    - "你可以在<place><verb><thing>，或者等待下次<event>。"
  words:
    person: 老师 医生 农民 司机 经理 学生 作家 护士 律师 工人 朋友 邻居 记者 客户 专家 导游
    thing: 报告 地图 计划 机器 照片 预算 合同 模型 名单 记录 系统 设计 文件 程序 工具 故事 问题 方法 信号 网络
    place: 车站 市场 学校 公司 村庄 花园 工厂 医院 农场 城市 酒店 银行 公园 商店
    event: 会议 旅行 比赛 活动 考试 项目 调查 访问 演出 讨论
    quality: 简单 重要 奇怪 安静 有用 现代 著名 复杂 普通 清楚 困难 稳定
    verb: 检查 发现 修改 研究 描述 完成 测量 测试 分享 更换 整理 准备 改进 说明
    manner: 很快 慢慢 认真 顺利 终于 突然 仔细 已经
    time: 今天 昨天 上午 晚上 周末 去年 夏天 冬天 月底
