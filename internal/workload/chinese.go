package workload

// chinese has words of two characters, which take from one token to six, depending on the vocabulary.
var chinese = &language{
	spread:     3,
	worstRatio: 3,
	question:   piecePattern.FindAllString("。请你详细说明以上内容对于相关人员有何意义。", -1),
	sentences: compile([]string{
		"<time>，<person>在<place><verb>了一份<quality>的<thing>。",
		"<event>结束以后，我们的<person><manner><verb>了<thing>。",
		"<place>里没有人知道这个<thing>为何如此<quality>。",
		"我们应该先<verb><thing>，因为<person><time>需要它。",
		"如果<thing>过于<quality>，就请<person>重新<verb>一次。",
		"一位来自<place>的<person><manner><verb>了所有<thing>。",
		"没有<person>的帮助，很难<verb>这样<quality>的<thing>。",
		"<event>期间<verb>的<thing>现在仍然放在<place>。",
		"<person>认为，这次<event>让<place>变得更加<quality>。",
		"他们<manner><verb>了<thing>，然后一起回到<place>。",
		"虽然<place>十分<quality>，<event>还是持续到了<time>。",
		"你可以在<place><verb><thing>，或者等待下次<event>。",
	}, map[string]string{
		"person":  "老师 医生 农民 司机 经理 学生 作家 护士 律师 工人 朋友 邻居 记者 客户 专家 导游",
		"thing":   "报告 地图 计划 机器 照片 预算 合同 模型 名单 记录 系统 设计 文件 程序 工具 故事 问题 方法 信号 网络",
		"place":   "车站 市场 学校 公司 村庄 花园 工厂 医院 农场 城市 酒店 银行 公园 商店",
		"event":   "会议 旅行 比赛 活动 考试 项目 调查 访问 演出 讨论",
		"quality": "简单 重要 奇怪 安静 有用 现代 著名 复杂 普通 清楚 困难 稳定",
		"verb":    "检查 发现 修改 研究 描述 完成 测量 测试 分享 更换 整理 准备 改进 说明",
		"manner":  "很快 慢慢 认真 顺利 终于 突然 仔细 已经",
		"time":    "今天 昨天 上午 晚上 周末 去年 夏天 冬天 月底",
	}),
}
